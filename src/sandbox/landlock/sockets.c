/*
 * Scoped egress without a network namespace. The command never gets a TCP socket that it could aim:
 * socket() gives it one that is joined to the broker already, and connect() then only agrees.
 */
#include "sandbox/landlock/mediate.h"

#include "base/loop.h"
#include "base/message.h"
#include "sandbox/linux/ruleset.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#define TYPE_MASK 0xf
#define MOMENT_MS 200

static void do_nothing(int number)
{
    (void)number;
}

/*
 * The command may have set SO_LINGER on this socket, or on one that it has sent into it, and closed
 * its own copy. This close then waits for as long as the command likes, or until a signal comes.
 */
static void close_given(int *fd)
{
    static const struct itimerval OFTEN = {{.tv_usec = 1000}, {.tv_usec = 1000}};
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &OFTEN, NULL);
    fd_close(fd);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
}

/* Somebody else on the host may dial the port in the moment for which it is open. */
static int accept_own(int listener, int client)
{
    struct sockaddr_in expected = {0};
    struct sockaddr_in peer = {0};

    if (getsockname(client, (struct sockaddr *)&expected, &(socklen_t){sizeof(expected)}) < 0)
        return -1;
    for (int tries = 0; tries < 4; tries++) {
        if (fd_wait(listener, POLLIN, MOMENT_MS) <= 0)
            break;
        OWNED_FD int server = accept4(listener, (struct sockaddr *)&peer,
                                      &(socklen_t){sizeof(peer)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (server >= 0 && peer.sin_port == expected.sin_port &&
            peer.sin_addr.s_addr == expected.sin_addr.s_addr)
            return fd_take(&server);
    }
    errno = ENOBUFS;
    return -1;
}

/* Real TCP, since clients set its options and ask for its addresses. Returns the command's end. */
static int join_to_broker(int broker)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    OWNED_FD int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    OWNED_FD int client = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (listener < 0 || client < 0 || bind(listener, any, sizeof(address)) < 0 ||
        listen(listener, 4) < 0 || getsockname(listener, any, &(socklen_t){sizeof(address)}) < 0 ||
        (connect(client, any, sizeof(address)) < 0 && errno != EINPROGRESS))
        return -1;
    OWNED_FD int server = accept_own(listener, client);
    if (server < 0)
        return -1;
    /* The monitor keeps the deadline, and must not wait for a broker that is full. */
    errno = ENOBUFS;
    if (fd_wait(broker, POLLOUT, MOMENT_MS) <= 0 ||
        message_send_fd(broker, server, MSG_DONTWAIT) < 0)
        return -1;
    return fd_take(&client);
}

void mediate_socket(const struct mediator *mediator, const struct notification *notification)
{
    int type = (int)notification->call.data.args[1];

    if ((type & TYPE_MASK) != SOCK_STREAM) {
        notify_answer(notification, EACCES);
        return;
    }
    SCOPED(close_given) int client = join_to_broker(mediator->spec->broker_link);
    if (client < 0 || fcntl(client, F_SETFL, type & SOCK_NONBLOCK) < 0 ||
        notify_give(notification, client, type & SOCK_CLOEXEC, true) < 0)
        notify_answer(notification, errno);
}

/*
 * From ABI 9 on, Landlock judges a unix address, and refuses a TCP one that is swapped in after
 * this look. At worst the command has then cut its own connection.
 */
void mediate_connect(const struct mediator *mediator, const struct notification *notification)
{
    const unsigned long long *args = notification->call.data.args;
    struct sockaddr_in address = {0};
    size_t size = (socklen_t)args[2] < sizeof(address) ? (socklen_t)args[2] : sizeof(address);

    if (notify_read(notification, args[1], &address, size) < 0)
        notify_answer(notification, errno);
    else if (address.sin_family == AF_UNIX &&
             mediator->spec->landlock_abi >= LANDLOCK_ABI_UNIX_PATHS)
        notify_let_through(notification);
    else if (address.sin_family == AF_INET && address.sin_port == htons(NETWORK_PROXY_PORT) &&
             address.sin_addr.s_addr == htonl(INADDR_LOOPBACK))
        notify_answer(notification, 0);
    else
        notify_answer(notification, EACCES);
}

/* A pair of this type keeps the bounds of messages too, and cannot send to anybody else. */
void mediate_socket_pair(const struct notification *notification)
{
    int type = (int)notification->call.data.args[1];
    int ends[2] = {-1, -1};
    int given[2];

    errno = ESOCKTNOSUPPORT;
    bool made =
        (type & TYPE_MASK) == SOCK_DGRAM &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (type & SOCK_NONBLOCK), 0, ends) == 0 &&
        (given[0] = notify_give(notification, ends[0], type & SOCK_CLOEXEC, false)) >= 0 &&
        (given[1] = notify_give(notification, ends[1], type & SOCK_CLOEXEC, false)) >= 0 &&
        notify_write(notification, notification->call.data.args[3], given, sizeof(given)) == 0;
    int cause = made ? 0 : errno;
    close_given(&ends[0]);
    close_given(&ends[1]);
    notify_answer(notification, cause);
}
