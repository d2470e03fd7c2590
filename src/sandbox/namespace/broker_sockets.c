#include "sandbox/namespace/broker_sockets.h"

#include "base/io.h"
#include "base/message.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define LOOPBACK_INDEX 1

/* `ip route add local default dev lo table local`. The kernel answers before send returns. */
static int add_local_route(int netlink, unsigned char family)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        int device;
    } request = {
        {sizeof(request), RTM_NEWROUTE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE},
        {family, .rtm_table = RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_HOST, RTN_LOCAL},
        {RTA_LENGTH(sizeof(int)), RTA_OIF},
        LOOPBACK_INDEX,
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply = {.outcome.error = -EPROTO};

    if (send(netlink, &request, sizeof(request), 0) < 0 ||
        recv(netlink, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
        return -1;
    errno = -reply.outcome.error;
    return errno ? -1 : 0;
}

int plumbing_route_all(struct error *err)
{
    OWNED_FD int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (netlink < 0 || add_local_route(netlink, AF_INET) < 0)
        return fail_setup(err, "cannot add a route in the sandbox");
    /* These two mean that the kernel has no IPv6, or has it switched off. */
    if (add_local_route(netlink, AF_INET6) < 0 && errno != EOPNOTSUPP && errno != EACCES)
        return fail_setup(err, "cannot add an IPv6 route in the sandbox");
    return 0;
}

int plumbing_serve(int broker)
{
    static const int KINDS[ORDER_NO_MORE][3] = {
        [ORDER_TCP4] = {AF_INET, SOCK_STREAM, 0},
        [ORDER_TCP6] = {AF_INET6, SOCK_STREAM, 0},
        [ORDER_UDP4] = {AF_INET, SOCK_DGRAM, 0},
        [ORDER_RAW4] = {AF_INET, SOCK_RAW, IPPROTO_TCP},
        [ORDER_RAW6] = {AF_INET6, SOCK_RAW, IPPROTO_TCP},
    };
    unsigned char order;

    errno = EPIPE;
    if (recv(broker, &order, 1, 0) != 1 || order > ORDER_NO_MORE)
        return -1;
    if (order == ORDER_NO_MORE)
        return 0;
    const int *kind = KINDS[order];
    OWNED_FD int fd = socket(kind[0], kind[1] | SOCK_NONBLOCK | SOCK_CLOEXEC, kind[2]);
    if (fd < 0)
        return send(broker, &(unsigned char){(unsigned char)errno}, 1, MSG_NOSIGNAL) < 0 ? -1 : 1;
    return handover_send(broker, &fd, 1) < 0 ? -1 : 1;
}

int plumbing_order(int sandbox, enum socket_order order)
{
    int fd = 0;

    if (send(sandbox, &(unsigned char){(unsigned char)order}, 1, MSG_NOSIGNAL) < 0)
        return -1;
    return order != ORDER_NO_MORE && handover_receive(sandbox, &fd, 1) < 0 ? -1 : fd;
}
