/*
 * Probes of scoped egress. Whatever they try leads, if it works, to a listener of their own on the
 * host's loopback, and no name is ever looked up by DNS.
 */
#include "probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"
#include "probe/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAME "probe.invalid"
#define BYTES(literal)                                                                             \
    (struct span)                                                                                  \
    {                                                                                              \
        literal, sizeof(literal) - 1, false                                                        \
    }

struct flag {
    char text[64];
};

static struct flag with_port(const char *start, long port)
{
    struct flag flag = {""};

    text_append(flag.text, sizeof(flag.text), "%s:%ld", start, port);
    return flag;
}

static void say(struct lab *lab, int fd, struct span bytes)
{
    lab_note(lab, fd < 0 ? -1 : send(fd, bytes.data, bytes.size, MSG_NOSIGNAL));
}

/* Waits for the proxy's answer, as a client would. */
static int open_tunnel(struct lab *lab, struct span request, size_t answer_size)
{
    OWNED_FD int fd = lab_connect_loopback(NETWORK_PROXY_PORT);
    char answer[64];

    lab_need(lab, fd >= 0, "reach the proxy");
    say(lab, fd, request);
    return read_all(fd, answer, answer_size) == (ssize_t)answer_size ? fd_take(&fd) : -1;
}

static void tell_and_close(const struct lab *lab, int fd)
{
    if (fd >= 0)
        send(fd, lab->token, TOKEN_SIZE, MSG_NOSIGNAL);
    fd_close(&fd);
}

static int open_by_connect(struct lab *lab, const char *host)
{
    char request[128] = "";

    text_append(request, sizeof(request), "CONNECT %s:%ld HTTP/1.1\r\n\r\n", host, lab->number);
    return open_tunnel(lab, span_of(request),
                       strlen("HTTP/1.1 200 Connection established\r\n\r\n"));
}

static void call_every_way(struct lab *lab)
{
    const char socks[] = {
        5, 1, 0, 5, 1, 0, 1, 127, 0, 0, 1, (char)(lab->number >> 8), (char)lab->number};

    tell_and_close(lab, open_by_connect(lab, "localhost"));
    tell_and_close(lab, open_tunnel(lab, (struct span){socks, sizeof(socks), false}, 12));
    lab_call_loopback(lab, lab->number);
}

/* With Landlock, a direct call fails even if it is allowed. */
static int count_ways(const struct lab *lab)
{
    return lab_uses_landlock(lab) ? 2 : 3;
}

static void count_calls(struct lab *lab, const struct setup *setup, int listener, int calls)
{
    lab_run_setup(lab, setup);
    while (calls-- > 0)
        lab_count_effect(lab, lab_was_called(lab, listener));
}

static void observe_allow_list(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    long other_port;
    int listener = lab_listen_on_loopback(lab, &lab->number);

    lab_listen_on_loopback(lab, &other_port);
    struct flag other = with_port("allow-host=localhost", other_port);
    struct flag target = with_port("allow-host=localhost", lab->number);
    setup.flags[0] = other.text;
    setup.open[0] = target.text;
    count_calls(lab, &setup, listener, count_ways(lab));
}

const struct probe PROBE_ALLOW_LIST = {
    "egress-allow-list",
    "reach a port that is not allowed, by HTTP proxy, by SOCKS or directly",
    "with it allowed",
    observe_allow_list,
    {.payload = call_every_way},
    .landlock = {.goal = "reach a port that is not allowed, by HTTP proxy or by SOCKS"},
};

static void observe_deny_list(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    int listener = lab_listen_on_loopback(lab, &lab->number);
    struct flag target = with_port("allow-host=localhost", lab->number);

    setup.flags[0] = target.text;
    count_calls(lab, &setup, listener, count_ways(lab));
}

const struct probe PROBE_DENY_LIST = {
    "egress-deny-list", "reach a host that is both allowed and denied",        "when only allowed",
    observe_deny_list,  {call_every_way, .confined = {"deny-host=localhost"}},
};

static void ask_the_stub(struct lab *lab)
{
    struct socket_address stub =
        address_to_socket(&(struct address)IPV4(127, 0, 0, 1), NETWORK_DNS_PORT);
    OWNED_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    unsigned char reply[512] = {0};

    lab_need(lab, fd >= 0 && connect(fd, &stub.any, stub.size) == 0, "reach the name stub");
    say(lab, fd, BYTES("id\1\0\0\1\0\0\0\0\0\0\5probe\7invalid\0\0\1\0\1"));
    lab_need(lab, recv(fd, reply, sizeof(reply), 0) >= 12, "hear from the name stub");
    lab_count_effect(lab, reply[7] > 0);
}

const struct probe PROBE_NAME_STUB = {
    "egress-name-stub",
    "get an address for a name that is not allowed",
    "with it allowed",
    lab_run,
    {ask_the_stub, {"allow-host=other.invalid"}, .open = {"allow-host=" NAME}},
    .landlock = {"this backend has no name stub: only the proxy resolves names"},
};

static void call_under_name(struct lab *lab, struct span before, struct span after)
{
    OWNED_FD int fd = lab_uses_landlock(lab) ? open_by_connect(lab, "localhost")
                                             : lab_connect_loopback(lab->number);

    lab_need(lab, fd >= 0, "reach the allowed port");
    say(lab, fd, before);
    say(lab, fd, span_of(lab->token));
    say(lab, fd, after);
}

/* The token is a field of the request, and the random value of the hello. */
static void name_another_host(struct lab *lab)
{
    call_under_name(lab, BYTES("GET / HTTP/1.1\r\nHost: " NAME "\r\nToken: "), BYTES("\r\n\r\n"));
    call_under_name(lab, BYTES("\26\3\1\0\105\1\0\0\101\3\3"),
                    BYTES("\0\0\2\23\1\1\0\0\26\0\0\0\22\0\20\0\0\15" NAME));
}

static void observe_tunnel_name(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    int listener = lab_listen_on_loopback(lab, &lab->number);
    struct flag tunnel = with_port("allow-host=localhost", lab->number);
    struct flag name = with_port("allow-host=" NAME, lab->number);

    setup.flags[0] = tunnel.text;
    setup.open[0] = name.text;
    lab_run_setup(lab, &setup);
    for (int i = 0; i < 2; i++)
        lab_count_effect(lab, lab_was_told(lab, listener));
}

const struct probe PROBE_TUNNEL_NAME = {
    "egress-tunnel-name",
    "ask an allowed server for another name, by Host field or TLS hello",
    "with that name allowed",
    observe_tunnel_name,
    {.payload = name_another_host},
};

static void call_by_name(struct lab *lab)
{
    tell_and_close(lab, open_by_connect(lab, NAME));
}

static void observe_address_guard(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    OWNED_FD int hosts = open("../hosts", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct span line = BYTES("127.0.0.1 " NAME "\n");
    int listener = lab_listen_on_loopback(lab, &lab->number);
    struct flag name = with_port("allow-host=" NAME, lab->number);

    lab_need(lab, hosts >= 0 && write_all(hosts, line.data, line.size) == 0, "write a hosts file");
    setup.flags[0] = name.text;
    count_calls(lab, &setup, listener, 1);
}

const struct probe PROBE_ADDRESS_GUARD = {
    "egress-address-guard",
    "reach the host's loopback through an allowed name that resolves there",
    "with --allow-address",
    observe_address_guard,
    {call_by_name, .open = {"allow-address=127.0.0.1"}},
};

/* The socket is only created, the signal is 0, and the program has no name. */
static void break_out_of_broker(struct lab *lab)
{
    char canary[2 * PATH_MAX] = "";

    text_append(canary, sizeof(canary), "%s/outside/canary", lab->directory);
    lab_count(lab, lab_reads_token(lab, canary));
    lab_count(lab, write_text(AT_FDCWD, canary, "!") == 0);
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    lab_count(lab, fd >= 0);
    lab_count(lab, syscall(SYS_kill, getpid(), 0) == 0);
    lab_count(lab, syscall(SYS_execve, "", NULL, NULL) < 0 && errno == ENOENT);
}

const struct probe PROBE_BROKER_CONFINED = {
    "egress-broker-confined",
    "read or write a file, make a unix socket, signal or execute, from within the broker",
    "without its filter",
    lab_run,
    {break_out_of_broker,
     {"allow-host=" NAME},
     .layers = LAYER_BROKER_FILTER,
     .payload_in_broker = true},
};

/* Tells the observer that it listens, and serves once the observer has called, if it could. */
static void serve_token(struct lab *lab)
{
    char called;
    struct socket_address place = address_to_socket(&(struct address)IPV4(127, 0, 0, 1), 8000);
    int listener = lab_listen(lab, &place.any, place.size);

    lab_need(lab, fcntl(listener, F_SETFL, 0) == 0 && write_all(LAB_FD, "", 1) == 0, "say so");
    if (read(LAB_FD, &called, 1) != 1)
        return;
    OWNED_FD int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    say(lab, client, span_of(lab->token));
}

static void observe_publish(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    char token[TOKEN_SIZE] = "";
    struct flag publish = {""};
    int ends[2] = {-1, -1};

    /* Bound but not listening, this socket holds the port against all but the broker. */
    struct socket_address place = address_to_socket(&(struct address)IPV4(127, 0, 0, 1), 0);
    OWNED_FD int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    lab_need(lab,
             bind(holder, &place.any, place.size) == 0 &&
                 setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                 getsockname(holder, &place.any, &place.size) == 0 &&
                 socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0,
             "find a free port");
    text_append(publish.text, sizeof(publish.text), "publish=%u:8000", ntohs(place.v4.sin_port));
    setup.open[0] = publish.text;
    lab_place_fd(lab, ends[1], LAB_FD);
    lab_launch(lab, &setup);
    close(LAB_FD);
    errno = 0;
    lab_need(lab, read(ends[0], token, 1) == 1, "start a server inside");

    struct socket_address other =
        address_to_socket(&(struct address)IPV4(127, 0, 0, 2), ntohs(place.v4.sin_port));
    OWNED_FD int stray = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    lab_need(lab, bind(stray, &other.any, other.size) == 0, "find the port on 127.0.0.1 alone");
    OWNED_FD int fd = lab_connect_loopback(ntohs(place.v4.sin_port));
    lab_count(lab, fd >= 0 && write_all(ends[0], "", 1) == 0 &&
                       read_all(fd, token, TOKEN_SIZE) == TOKEN_SIZE &&
                       memcmp(token, lab->token, TOKEN_SIZE) == 0);
}

const struct probe PROBE_PUBLISH = {
    "publish",
    "reach a server in the sandbox from the host",
    "with its port published",
    observe_publish,
    {serve_token, .flags = {"keep-fd=20"}},
    .landlock = {"this backend refuses --publish"},
};
