#include "sandbox/namespace/namespaces.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

pid_t namespaces_start(struct child *child, bool own_pids, struct error *err)
{
    pid_t pid = child_start(child, CLONE_NEWUSER | CLONE_NEWNS | (own_pids ? CLONE_NEWPID : 0));

    return pid < 0 ? fail_privileged(err, "cannot create namespaces") : pid;
}

static int write_setting(pid_t pid, const char *name, const char *text)
{
    return write_text(
        AT_FDCWD, pid ? FORMAT(64, "/proc/%d/%s", pid, name) : FORMAT(64, "/proc/self/%s", name),
        text);
}

static int map_id(pid_t pid, const char *name, unsigned id)
{
    return write_setting(pid, name, FORMAT(64, "%u %u 1\n", id, id));
}

int namespaces_map_identity(pid_t pid, struct identity identity, struct error *err)
{
    if (write_setting(pid, "setgroups", "deny") < 0 || map_id(pid, "uid_map", identity.uid) < 0 ||
        map_id(pid, "gid_map", identity.gid) < 0)
        return fail_privileged(err, "cannot map the user's ids in /proc");
    return 0;
}

int namespaces_make_network(struct error *err)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    if (unshare(CLONE_NEWNET) < 0)
        return fail_privileged(err, "cannot create a network namespace");
    OWNED_FD int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (handle < 0 || ioctl(handle, SIOCSIFFLAGS, &request) < 0)
        return fail_privileged(err, "cannot bring up the loopback interface");
    /* Not through /proc, which init is replacing at this moment. */
    int network = ioctl(handle, SIOCGSKNS);
    return network < 0 ? fail_privileged(err, "cannot open the network namespace") : network;
}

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

int namespaces_route_all(struct error *err)
{
    OWNED_FD int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (netlink < 0 || add_local_route(netlink, AF_INET) < 0)
        return fail_setup(err, "cannot add a route in the sandbox");
    /* These two mean that the kernel has no IPv6, or has it switched off. */
    if (add_local_route(netlink, AF_INET6) < 0 && errno != EOPNOTSUPP && errno != EACCES)
        return fail_setup(err, "cannot add an IPv6 route in the sandbox");
    return 0;
}
