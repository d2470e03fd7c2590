#include "helpers/egress/routes.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

int routes_open(void)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
}

/* `ip route get`: unlike a list of interfaces, it is current, and knows of whole local ranges. */
bool routes_is_own(const struct address *address, void *context)
{
    int netlink = *(int *)context;
    unsigned char size = address_is_ipv4(address) ? 4 : 16;
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t destination[16];
    } request = {
        {sizeof(request) - 16U + size, RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST},
        {size == 4 ? AF_INET : AF_INET6, .rtm_dst_len = (unsigned char)(size * 8)},
        {(unsigned short)RTA_LENGTH(size), RTA_DST},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct rtmsg route;
            struct nlmsgerr failure;
        };
    } reply = {0};

    memcpy(request.destination, address->bytes + 16 - size, size);
    if (send(netlink, &request, request.header.nlmsg_len, 0) < 0 ||
        recv(netlink, &reply, sizeof(reply), 0) < 0)
        return true;
    if (reply.header.nlmsg_type == RTM_NEWROUTE)
        return reply.route.rtm_type != RTN_UNICAST;
    return reply.failure.error != -ENETUNREACH && reply.failure.error != -EHOSTUNREACH &&
           reply.failure.error != -EOPNOTSUPP;
}
