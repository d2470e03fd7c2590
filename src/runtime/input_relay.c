#include "runtime/input_relay.h"

#include "base/io.h"
#include "runtime/timed_io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe of one page is writable only when it is empty, which tells that the command has read. */
#define NARROW PIPE_BUF
/* That is slow, so a command that has read this much gets a wide pipe, and is read ahead for. */
#define WIDEN_AFTER ((uint64_t)1 << 20)
#define WIDE (64 << 10)

static char bytes[WIDE];

int input_relay_open(struct input_relay *relay)
{
    struct stat status;
    int ends[2];

    if (fstat(STDIN_FILENO, &status) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *relay = (struct input_relay){ends[1], ends[0], status.st_mode & S_IFMT};
    if (fcntl(relay->pipe, F_SETPIPE_SZ, NARROW) < 0 || fcntl(relay->pipe, F_SETFL, O_NONBLOCK) < 0)
        return -1;
    return timed_io_prepare();
}

void input_relay_watch(struct input_relay *relay, struct loop *loop)
{
    if (relay->awaits_room)
        loop_watch(loop, relay->pipe, POLLOUT, &relay->events);
    else
        loop_watch(loop, relay->pipe < 0 ? -1 : STDIN_FILENO, POLLIN, &relay->events);
}

/* As write, and 0 at the end of the input. */
static ssize_t copy_into_pipe(const struct input_relay *relay)
{
    size_t most = relay->taken < WIDEN_AFTER ? NARROW : WIDE;

    if (S_ISFIFO(relay->type))
        return tee(STDIN_FILENO, relay->pipe, most, SPLICE_F_NONBLOCK);
    ssize_t size = S_ISSOCK(relay->type)
                       ? recv(STDIN_FILENO, bytes, most, MSG_PEEK | MSG_DONTWAIT)
                       : pread(STDIN_FILENO, bytes, most, lseek(STDIN_FILENO, 0, SEEK_CUR));
    return size <= 0 ? size : write(relay->pipe, bytes, (size_t)size);
}

static void take(struct input_relay *relay, size_t size)
{
    bool was_narrow = relay->taken < WIDEN_AFTER;

    relay->offered = 0;
    relay->taken += size;
    for (ssize_t done; size > 0 && (done = timed_read(STDIN_FILENO, bytes, size)) > 0;)
        size -= (size_t)done;
    if (was_narrow && relay->taken >= WIDEN_AFTER)
        fcntl(relay->pipe, F_SETPIPE_SZ, WIDE);
}

void input_relay_serve(struct input_relay *relay)
{
    if (!relay->events || relay->pipe < 0)
        return;
    if (relay->awaits_room && (relay->events & POLLERR)) {
        input_relay_release(relay);
    } else if (relay->awaits_room) {
        take(relay, relay->offered);
        relay->awaits_room = false;
    } else {
        ssize_t done = copy_into_pipe(relay);
        relay->offered = done > 0 ? (size_t)done : 0;
        relay->awaits_room = true;
        if (done == 0 || (done < 0 && errno != EAGAIN && errno != EINTR))
            input_relay_release(relay);
    }
}

void input_relay_release(struct input_relay *relay)
{
    int unread;

    /* The command can write to its own pipe, so that may hold more than was offered. */
    if (relay->offered > 0 && ioctl(relay->pipe, FIONREAD, &unread) == 0)
        take(relay, relay->offered - MIN(relay->offered, (size_t)unread));
    fd_close(&relay->pipe);
    fd_close(&relay->inner);
}
