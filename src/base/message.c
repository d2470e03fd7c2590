#include "base/message.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define IN_FLIGHT_PATIENCE_MS 30000
#define LONGEST_PAUSE_MS 64

/* Well below a socket's buffer, which bounds a message. */
#define PIECE_SIZE ((size_t)32 << 10)

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

void fd_list_close(struct fd_list *fds)
{
    while (fds->count > 0)
        fd_close(&fds->items[--fds->count]);
}

/* The soft limit is put back, since the command is to inherit it. */
static int send_to_hard_limit(int socket, const struct msghdr *message, int flags)
{
    struct rlimit limit;

    if (sendmsg(socket, message, flags) >= 0)
        return 0;
    if (errno != ETOOMANYREFS)
        return -1;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur == limit.rlim_max ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0) {
        errno = ETOOMANYREFS;
        return -1;
    }
    ssize_t sent = sendmsg(socket, message, flags);
    return setrlimit(RLIMIT_NOFILE, &limit) < 0 || sent < 0 ? -1 : 0;
}

/*
 * All of a user's descriptors in flight count towards the sender's RLIMIT_NOFILE, other runs' too.
 * Those of pinfold's are soon received, or are garbage: see fd_list_close_later.
 */
static int send_with_fds(int channel, const struct msghdr *message, int flags)
{
    double deadline = NEVER;

    for (int pause = 1; send_to_hard_limit(channel, message, flags | MSG_NOSIGNAL) < 0;
         pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (errno != ETOOMANYREFS || (flags & MSG_DONTWAIT) || clock_ms() >= deadline)
            return -1;
        deadline = MIN(deadline, clock_ms() + IN_FLIGHT_PATIENCE_MS);
        fd_close(&(int){socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)});
        if (fd_wait(channel, 0, pause) > 0) {
            errno = EPIPE;
            return -1;
        }
    }
    return 0;
}

int message_send(int socket, const void *data, size_t size, const struct fd_list *fds, int flags)
{
    if (!fds || fds->count == 0)
        return TEMP_FAILURE_RETRY(send(socket, data, size, flags | MSG_NOSIGNAL)) < 0 ? -1 : 0;

    size_t bytes = fds->count * sizeof(int);
    union control control = {.space = ""};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(bytes)};

    control.header = (struct cmsghdr){CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), fds->items, bytes);
    return send_with_fds(socket, &message, flags);
}

static ssize_t receive_with_fds(int socket, struct iovec data, struct fd_list *fds, int flags)
{
    union control control;
    struct msghdr message = {.msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);

    fds->count = 0;
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        fds->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->items, CMSG_DATA(header), fds->count * sizeof(int));
    }
    if (size < 0 || !(message.msg_flags & MSG_CTRUNC))
        return size;
    /* The kernel drops descriptors that the receiver has no room for. */
    fd_list_close(fds);
    errno = EMFILE;
    return -1;
}

ssize_t message_receive(int socket, void *data, size_t size, struct fd_list *fds, int flags)
{
    ssize_t received;

    /* A peer that exits with messages unread leaves ECONNRESET in front of those that it sent. */
    do
        received = fds ? receive_with_fds(socket, (struct iovec){data, size}, fds, flags)
                       : recv(socket, data, size, flags);
    while (received < 0 && (errno == ECONNRESET || errno == EINTR));
    if (received == 0)
        errno = EPIPE;
    return received > 0 ? received : -1;
}

int message_send_fd(int socket, int fd, int flags)
{
    return message_send(socket, &(int){0}, sizeof(int), FD_LIST(fd), flags);
}

int message_receive_fd(int socket)
{
    SCOPED(fd_list_close) struct fd_list fds = {0};
    int cause = 0;

    if (message_receive(socket, &cause, sizeof(cause), &fds, 0) < 0)
        return -1;
    if (fds.count == 1)
        return fd_take(&fds.items[0]);
    errno = cause > 0 ? cause : EPROTO;
    return -1;
}

/* An item is its size, and then its bytes, padded to a multiple of that word. */
static size_t padded(size_t size)
{
    return sizeof(size) + roundup(size, sizeof(size));
}

void bundle_add(struct bundle *bundle, const void *data, size_t size)
{
    size_t end = bundle->size + padded(size);

    /* Not realloc, which would leave a copy behind. */
    if (!bundle->data || end > bundle->capacity) {
        struct bundle larger = {calloc(2, end), 2 * end, bundle->size, .failed = bundle->failed};
        if (!larger.data) {
            bundle->failed = true;
            return;
        }
        if (bundle->data)
            memcpy(larger.data, bundle->data, bundle->size);
        bundle_release(bundle);
        *bundle = larger;
    }
    memcpy(bundle->data + bundle->size, &size, sizeof(size));
    if (size > 0)
        memcpy(bundle->data + bundle->size + sizeof(size), data, size);
    bundle->size = end;
}

void bundle_add_text(struct bundle *bundle, const char *text)
{
    bundle_add(bundle, text, text ? strlen(text) + 1 : 0);
}

/* The first message announces the size of all the others together. */
int bundle_send(struct bundle *bundle, int socket, int flags)
{
    errno = ENOMEM;
    if (bundle->failed || (!bundle->is_announced &&
                           message_send(socket, &bundle->size, sizeof(size_t), NULL, flags) < 0))
        return -1;
    bundle->is_announced = true;
    while (bundle->done < bundle->size) {
        size_t piece = MIN(bundle->size - bundle->done, PIECE_SIZE);
        if (message_send(socket, bundle->data + bundle->done, piece, NULL, flags) < 0)
            return -1;
        bundle->done += piece;
    }
    return 0;
}

int bundle_receive(struct bundle *bundle, int socket)
{
    size_t size = 0;

    if (message_receive(socket, &size, sizeof(size), NULL, 0) < 0 || !(bundle->data = malloc(size)))
        return -1;
    while (bundle->size < size) {
        ssize_t piece =
            message_receive(socket, bundle->data + bundle->size, size - bundle->size, NULL, 0);
        if (piece < 0)
            return -1;
        bundle->size += (size_t)piece;
    }
    return 0;
}

void *bundle_take(struct bundle *bundle, size_t *size)
{
    char *item = bundle->data + bundle->done;
    size_t length;

    if (bundle->done >= bundle->size)
        abort();
    memcpy(&length, item, sizeof(length));
    bundle->done += padded(length);
    if (size)
        *size = length;
    return length > 0 ? item + sizeof(length) : NULL;
}

void bundle_release(struct bundle *bundle)
{
    if (bundle->data)
        explicit_bzero(bundle->data, bundle->size);
    free(bundle->data);
    *bundle = (struct bundle){0};
}

/*
 * A socket that is held only by a message in its own queue is garbage. Closing any other unix
 * socket starts the kernel's collector, which frees the message and the descriptors in it.
 */
void fd_list_close_later(struct fd_list *fds)
{
    int ends[2] = {-1, -1};

    if (fds->count > 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        fds->items[fds->count++] = ends[1];
        (void)!message_send(ends[0], "", 1, fds, MSG_DONTWAIT);
    }
    /* The message must hold the last references by the time that the collector runs. */
    fd_list_close(fds);
    fd_close(&ends[0]);
}
