#include "sandbox/landlock/sockets.h"

#include "base/io.h"
#include "sandbox/linux/ruleset.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#define TYPE_MASK 0xf
#define MAX_HELD 512

/* The sockets that neither listen nor are connected yet. The newest is last. */
static struct held_socket {
    int fd;
    int family;
    ino_t inode;
    uint32_t thread; /* that last used it, */
    int number;      /* by this descriptor */
} held[MAX_HELD];
static size_t held_count;

static void do_nothing(int number)
{
    (void)number;
}

/* The command shares each socket's flags and options, and so can make any call on it wait. */
static void interrupt_waits(bool is_on)
{
    static const struct itimerval OFTEN = {{.tv_usec = 1000}, {.tv_usec = 1000}};
    int cause = errno;
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    if (is_on)
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, is_on ? &OFTEN : &(struct itimerval){0}, NULL);
    sigprocmask(is_on ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
    errno = cause;
}

/* With SO_LINGER on this socket, or on one that was sent into it, the last close waits. */
static void close_given(int *fd)
{
    interrupt_waits(true);
    fd_close(fd);
    interrupt_waits(false);
}

int connect_briefly(int fd, const struct sockaddr *address, socklen_t size)
{
    interrupt_waits(true);
    int cause = connect(fd, address, size) < 0 ? errno : 0;
    interrupt_waits(false);
    return cause == EINTR ? CALL_LATER : cause;
}

int sockets_ask_kernel(const struct nlmsghdr *question, struct nlmsghdr *answer, size_t size)
{
    OWNED_FD int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    return fd < 0 || send(fd, question, question->nlmsg_len, 0) < 0 ||
                   recv(fd, answer, size, MSG_DONTWAIT) < 0
               ? -1
               : 0;
}

bool sockets_have_bound(const struct stat *file)
{
    for (size_t i = held_count; i-- > 0;)
        if (held[i].family == AF_UNIX && unix_is_bound_to(held[i].inode, file))
            return true;
    return false;
}

static void release(struct held_socket *socket)
{
    close_given(&socket->fd);
    for (held_count--; socket < held + held_count; socket++)
        socket[0] = socket[1];
}

static int stat_descriptor(uint32_t thread, int number, struct stat *status)
{
    return stat(notify_descriptor_path(&(struct notification){.call.pid = thread}, number).text,
                status);
}

/* Nothing tells the monitor of a close. A socket that was only moved looks closed too. */
static bool seems_closed(const struct held_socket *socket)
{
    struct stat status;

    return stat_descriptor(socket->thread, socket->number, &status) < 0 ||
           !S_ISSOCK(status.st_mode) || status.st_ino != socket->inode;
}

/* The same port, or the same name. */
static bool is_bound_like(int fd, const struct call_address *wanted)
{
    struct call_address own = {.size = sizeof(own.bytes)};

    if (getsockname(fd, &own.any, &own.size) < 0)
        return false;
    return own.any.sa_family == AF_UNIX || wanted->any.sa_family == AF_UNIX
               ? memcmp(own.bytes, wanted->bytes, sizeof(own.bytes)) == 0
               : own.v4.sin_port == wanted->v4.sin_port;
}

/* Lets go of those that are in the way of an address, or with NULL of all. */
static void release_closed(const struct call_address *wanted)
{
    for (size_t i = held_count; i-- > 0;)
        if ((!wanted || is_bound_like(held[i].fd, wanted)) && seems_closed(&held[i]))
            release(&held[i]);
}

/*
 * The socket in the call's first argument. If it is not held, errno is 0 or the caller's error.
 * The descriptors of an undumpable process, such as ssh-agent, are known only by their numbers.
 */
static struct held_socket *find_held(const struct notification *notification)
{
    uint32_t thread = notification->call.pid;
    int number = (int)notification->call.data.args[0];
    struct stat status;
    bool is_seen = number >= 0 && stat_descriptor(thread, number, &status) == 0;

    if (is_seen ? !S_ISSOCK(status.st_mode) : number < 0 || errno == ENOENT) {
        errno = is_seen ? ENOTSOCK : EBADF;
        return NULL;
    }
    for (size_t i = held_count; i-- > 0;) {
        if (is_seen ? held[i].inode != status.st_ino
                    : held[i].thread != thread || held[i].number != number)
            continue;
        held[i].thread = thread;
        held[i].number = number;
        return &held[i];
    }
    errno = 0;
    return NULL;
}

static int give_socket(const struct notification *notification, int family, int type)
{
    struct stat status;

    size_t most = MIN(MAX_HELD, (size_t)getdtablesize() / 2);
    if (held_count >= most)
        release_closed(NULL);
    if (held_count >= most)
        return ENOBUFS;
    OWNED_FD int fd = socket(family, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || (family == AF_UNIX ? unix_prepare(fd) : loopback_prepare(fd)) < 0 ||
        fstat(fd, &status) < 0)
        return errno;
    int number = notify_give(notification, fd, type & SOCK_CLOEXEC, true);
    if (number < 0)
        return errno;
    held[held_count++] =
        (struct held_socket){fd_take(&fd), family, status.st_ino, notification->call.pid, number};
    return CALL_ANSWERED;
}

/* A datagram's address is in the caller's memory each time that it sends. */
static int make_socket(const struct mediator *mediator, const struct notification *notification)
{
    int family = (int)notification->call.data.args[0];
    int type = (int)notification->call.data.args[1];
    int kind = type & TYPE_MASK;

    if (family != AF_UNIX)
        return kind == SOCK_STREAM
                   ? give_socket(notification, family, type)
                   : deny_call(mediator, EACCES, "socket for UDP or ICMP",
                               "--unrestricted-network, or " NAMESPACE_HINT " for the loopback");
    if (mediator->spec->plan->settings.network.unrestricted)
        return deny_call(mediator, EACCES, "socket of the unix family",
                         "drop --unrestricted-network, or use Landlock ABI 9 or " NAMESPACE_HINT);
    if (kind == SOCK_STREAM || kind == SOCK_SEQPACKET)
        return give_socket(notification, family, type);
    return mediator->spec->landlock_abi >= LANDLOCK_ABI_UNIX_PATHS
               ? CALL_LET_THROUGH
               : deny_call(mediator, EACCES, "socket for unix datagrams",
                           "Landlock ABI 9, or " NAMESPACE_HINT);
}

/* A pair of this type keeps the bounds of messages too, and cannot send to anybody else. */
static int make_pair(const struct notification *notification)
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
    return cause;
}

static int read_address(const struct notification *notification, struct call_address *address)
{
    const unsigned long long *args = notification->call.data.args;

    *address = (struct call_address){.size = (socklen_t)args[2]};
    if (address->size < sizeof(sa_family_t) || address->size > sizeof(address->bytes))
        return EINVAL;
    return notify_read(notification, args[1], address->bytes, address->size) < 0 ? errno : 0;
}

/* A TCP socket that is swapped in is refused by Landlock, or before ABI 4 only takes a port. */
static int bind_socket(const struct mediator *mediator, const struct notification *notification)
{
    struct call_address address;
    int cause = read_address(notification, &address);
    bool is_named = address.any.sa_family == AF_UNIX ? address.size > sizeof(sa_family_t)
                                                     : address.v4.sin_port != 0;

    /* Programs find a free port by binding a socket and closing it. */
    if (!cause && is_named)
        release_closed(&address);
    const struct held_socket *socket = find_held(notification);
    if (!socket || socket->family == AF_UNIX)
        return CALL_LET_THROUGH;
    if (cause || address.any.sa_family != socket->family)
        return cause ? cause : EAFNOSUPPORT;
    return loopback_bind(mediator, socket->fd, &address);
}

/* Programs call it again on a socket that listens. On one that is not held, it has no effect. */
static int listen_on(const struct mediator *mediator, const struct notification *notification)
{
    struct held_socket *socket = find_held(notification);
    int backlog = (int)notification->call.data.args[1];

    if (!socket)
        return errno;
    int cause = socket->family == AF_UNIX ? unix_listen(mediator, notification, socket->fd, backlog)
                                          : loopback_listen(mediator, socket->fd, backlog);
    if (cause == 0)
        release(socket);
    return cause;
}

/*
 * From ABI 9 on, Landlock judges a unix address, and refuses a TCP one that is swapped in. At worst
 * the command has then cut its own connection.
 */
static int connect_socket(const struct mediator *mediator, const struct notification *notification)
{
    bool is_judged = mediator->spec->landlock_abi >= LANDLOCK_ABI_UNIX_PATHS;
    struct held_socket *socket = find_held(notification);
    struct call_address address;

    if (!socket && errno)
        return errno;
    int outcome = read_address(notification, &address);
    int family = address.any.sa_family;
    if (outcome)
        outcome = outcome == EPERM && is_judged ? CALL_LET_THROUGH : outcome;
    else if (!socket)
        outcome = is_judged && family != AF_INET && family != AF_INET6 ? CALL_LET_THROUGH : EISCONN;
    else if (family != socket->family)
        outcome = socket->family == AF_UNIX ? EINVAL : EAFNOSUPPORT;
    else if (family == AF_UNIX)
        outcome = unix_connect(mediator, notification, socket->fd, &address);
    else
        outcome = loopback_connect(mediator, socket->fd, &address);
    if (socket && (outcome == 0 || outcome == EINPROGRESS || outcome == CALL_LET_THROUGH))
        release(socket);
    return outcome;
}

int mediate_socket(const struct mediator *mediator, const struct notification *notification)
{
    switch (notification->call.data.nr) {
    case SYS_socket:
        return make_socket(mediator, notification);
    case SYS_socketpair:
        return make_pair(notification);
    case SYS_bind:
        return bind_socket(mediator, notification);
    case SYS_listen:
        return listen_on(mediator, notification);
    case SYS_connect:
        return connect_socket(mediator, notification);
    default:
        return CALL_UNKNOWN;
    }
}
