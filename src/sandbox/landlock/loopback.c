/*
 * The sandbox's TCP on the host's loopback. Two options make the kernel keep it apart:
 *
 * - Each socket is bound to the device `lo`, which takes CAP_NET_RAW to undo. So no packet leaves
 *   the host, and a listener on the wildcard address hears nothing from outside.
 * - Each listener and client has the sandbox's random key for TCP MD5 signatures (RFC 2385). The
 *   kernel drops a segment whose signature is missing, wrong or unexpected. So no connection forms
 *   between the sandbox and the host or another sandbox, whoever has a port at that moment.
 *
 * The only connections without the key are those that the monitor joins to the broker.
 */
#include "sandbox/landlock/sockets.h"

#include "base/loop.h"
#include "base/message.h"
#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#define MOMENT_MS 200
#define KEY_SIZE 16
#define LOOPBACK_INDEX 1
#define LONGEST_FIN_WAIT_S 120

static const struct address ANY4 = IPV4(0, 0, 0, 0);
static const struct address ANY6 = {{0}};

/* Those on which the sandbox has listened. This only chooses the error that a client gets. */
static bool own_ports[UINT16_MAX + 1];

int loopback_prepare(int fd)
{
    return setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &(int){LOOPBACK_INDEX}, sizeof(int));
}

static int add_key(int fd, const struct call_address *peers)
{
    static unsigned char key[KEY_SIZE];
    static bool has_key;
    struct tcp_md5sig option = {.tcpm_flags = TCP_MD5SIG_FLAG_PREFIX, .tcpm_keylen = KEY_SIZE};

    if (!has_key && !(has_key = getrandom(key, sizeof(key), 0) == sizeof(key)))
        return -1;
    memcpy(&option.tcpm_addr, peers->bytes, sizeof(option.tcpm_addr));
    memcpy(option.tcpm_key, key, sizeof(key));
    return setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &option, sizeof(option));
}

/*
 * Gives the key for every peer. A closed socket can sign the reset for a peer that goes on sending
 * only until the kernel makes it a time-wait record, which TCP_LINGER2 puts off by a minute.
 */
static int sign(const struct mediator *mediator, int fd, int family)
{
    struct call_address all = {.any.sa_family = (sa_family_t)family};
    struct call_address mapped = all;

    memcpy(&mapped.v6.sin6_addr, ANY4.bytes, sizeof(ANY4.bytes));
    if (add_key(fd, &all) == 0 && (family == AF_INET || add_key(fd, &mapped) == 0) &&
        setsockopt(fd, IPPROTO_TCP, TCP_LINGER2, &(int){LONGEST_FIN_WAIT_S}, sizeof(int)) == 0)
        return 0;
    return deny_call(mediator, EACCES, "listen or connect on the loopback",
                     "a kernel with CONFIG_TCP_MD5SIG and not in FIPS mode, or " NAMESPACE_HINT);
}

static int deny_address(const struct mediator *mediator, const struct call_address *address,
                        const char *hint)
{
    struct target target = {.address = address_from_socket(&address->any),
                            .port = ntohs(address->v4.sin_port)};

    return deny(mediator, EACCES, (struct report_header){DENIED_NETWORK},
                target_format(&target).text, hint);
}

int loopback_bind(const struct mediator *mediator, int fd, const struct call_address *address)
{
    struct address host = address_from_socket(&address->any);

    if (!address_is_loopback(&host) && !address_equal(&host, &ANY4) && !address_equal(&host, &ANY6))
        return deny_call(mediator, EADDRNOTAVAIL, "bind to an address other than the loopback's",
                         "--unrestricted-network");
    return bind(fd, &address->any, address->size) < 0 ? errno : 0;
}

int loopback_listen(const struct mediator *mediator, int fd, int backlog)
{
    struct call_address own = {.size = sizeof(own.bytes)};

    if (getsockname(fd, &own.any, &own.size) < 0)
        return errno;
    int cause = sign(mediator, fd, own.any.sa_family);
    if (cause)
        return cause;
    if (listen(fd, backlog) < 0 || getsockname(fd, &own.any, &own.size) < 0)
        return errno;
    own_ports[own.v4.sin_port] = true;
    return 0;
}

/* Asks sock_diag about one listener, or with no host for a list of none. Returns its errno. */
static int look_up(const struct address *host, in_port_t port)
{
    bool is_ipv4 = !host || address_is_ipv4(host);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof(question), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | (host ? 0 : NLM_F_DUMP)},
                  {is_ipv4 ? AF_INET : AF_INET6, IPPROTO_TCP,
                   .id = {port, .idiag_if = LOOPBACK_INDEX,
                          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        int error;
    } answer = {0};

    if (host)
        memcpy(question.body.id.idiag_src, host->bytes + (is_ipv4 ? 12 : 0), is_ipv4 ? 4 : 16);
    if (sockets_ask_kernel(&question.header, &answer.header, sizeof(answer)) < 0)
        return errno;
    return answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY ? 0 : -answer.error;
}

/*
 * The kernel sends no reset for a signed SYN, so the monitor must tell that a port is closed. A
 * kernel without the module for TCP gives ENOENT to every question.
 */
static bool has_no_listener(const struct address *host, in_port_t port)
{
    return look_up(host, port) == ENOENT && look_up(NULL, 0) == 0;
}

/* Somebody else on the host may dial the port in the moment for which it is open. */
static int accept_own(int listener, int client)
{
    struct call_address expected = {.size = sizeof(expected.bytes)};
    struct sockaddr_in peer = {0};

    if (getsockname(client, &expected.any, &expected.size) < 0)
        return -1;
    struct address source = address_from_socket(&expected.any);
    for (int tries = 0; tries < 4 && fd_wait(listener, POLLIN, MOMENT_MS) > 0; tries++) {
        OWNED_FD int server = accept4(listener, (struct sockaddr *)&peer,
                                      &(socklen_t){sizeof(peer)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct address host = address_from_ipv4(&peer.sin_addr);
        if (server >= 0 && peer.sin_port == expected.v4.sin_port && address_equal(&host, &source))
            return fd_take(&server);
    }
    return -1;
}

/* The proxy's port is not open on the host. The client is connected to one that is, for a moment.
 */
static int join_to_broker(int broker, int client, struct call_address address)
{
    struct sockaddr_in own = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&own;
    OWNED_FD int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (listener < 0 || bind(listener, any, sizeof(own)) < 0 || listen(listener, 4) < 0 ||
        getsockname(listener, any, &(socklen_t){sizeof(own)}) < 0)
        return errno;
    address.v4.sin_port = own.sin_port;
    int cause = connect_briefly(client, &address.any, address.size);
    if (cause > 0 && cause != EINPROGRESS)
        return cause;
    OWNED_FD int server = accept_own(listener, client);
    /* The monitor keeps the deadline, and must not wait for a broker that is full. */
    if (server >= 0 && fd_wait(broker, POLLOUT, MOMENT_MS) > 0 &&
        message_send_fd(broker, server, MSG_DONTWAIT) == 0)
        return 0;
    /* Or its SYN would be sent again, to whoever has the port by then. */
    connect_briefly(client, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    return ENOBUFS;
}

int loopback_connect(const struct mediator *mediator, int fd, const struct call_address *address)
{
    static const struct address LOOPBACK4 = IPV4(127, 0, 0, 1);
    bool has_proxy = network_has_egress(&mediator->spec->plan->settings.network);
    struct address host = address_from_socket(&address->any);
    in_port_t port = address->v4.sin_port;

    if (has_proxy && address_equal(&host, &LOOPBACK4) && port == htons(NETWORK_PROXY_PORT))
        return join_to_broker(mediator->spec->broker_link, fd, *address);
    if (address_equal(&host, &ANY4) || address_equal(&host, &ANY6))
        host = address_is_ipv4(&host) ? LOOPBACK4 : (struct address)IPV6_LOOPBACK;
    bool is_loopback = address_is_loopback(&host);
    if (is_loopback && has_no_listener(&host, port))
        return ECONNREFUSED;
    if (!is_loopback || !own_ports[port])
        return deny_address(mediator, address,
                            has_proxy ? "--allow-host, with a client that uses the proxy in "
                                        "HTTPS_PROXY or ALL_PROXY; or --unrestricted-network"
                                      : "--allow-host, or --unrestricted-network");
    int cause = sign(mediator, fd, address->any.sa_family);
    return cause ? cause : connect_briefly(fd, &address->any, address->size);
}
