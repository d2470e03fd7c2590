#include "supervise/streams.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define BUFFER_SIZE ((size_t)64 << 10)

static int open_pipe(struct stream *stream)
{
    int ends[2];

    stream->buffer = malloc(BUFFER_SIZE);
    if (!stream->buffer || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    stream->source = ends[0];
    stream->inner = ends[1];
    return fcntl(stream->source, F_SETFL, O_NONBLOCK);
}

static bool outputs_are_one_file(void)
{
    struct stat out;
    struct stat err;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

static void do_nothing(int number)
{
    (void)number;
}

static int allow_interruption(void)
{
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL) < 0)
        return -1;
    return sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

int streams_open(struct streams *streams, struct capture *captures, uint64_t limit, int inner[3],
                 struct error *err)
{
    *streams = (struct streams){.limit = limit};
    for (int i = 0; i < STREAM_COUNT; i++)
        streams->each[i] =
            (struct stream){-1, -1, i + 1, .capture = captures ? &captures[i] : NULL};
    for (int fd = 0; fd < 3; fd++)
        inner[fd] = fd;
    if (!captures && !limit)
        return 0;

    /* Two pipes into one file would lose the order of the lines. */
    bool shared = !captures && outputs_are_one_file();
    if (open_pipe(&streams->each[0]) < 0 || (!shared && open_pipe(&streams->each[1]) < 0) ||
        (!captures && allow_interruption() < 0))
        return fail_setup(err, "cannot make pipes for the output");
    inner[1] = streams->each[0].inner;
    inner[2] = streams->each[shared ? 0 : 1].inner;
    return 0;
}

int streams_give_to(struct streams *streams, uid_t owner)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        if (streams->each[i].inner >= 0 && fchown(streams->each[i].inner, owner, (gid_t)-1) < 0)
            return -1;
    return 0;
}

void streams_handed_over(struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_close(&streams->each[i].inner);
}

static bool has_backlog(const struct stream *stream)
{
    return stream->start < stream->end;
}

void streams_want(const struct streams *streams, struct pollfd events[STREAM_COUNT])
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        const struct stream *stream = &streams->each[i];
        events[i] = has_backlog(stream) ? (struct pollfd){stream->sink, POLLOUT, 0}
                                        : (struct pollfd){stream->source, POLLIN, 0};
    }
}

/*
 * The sink is shared with the caller, so it cannot be made non-blocking, and poll promises room
 * for only a little. A timer cuts short a write that a stalled reader would hold up.
 */
static ssize_t write_briefly(int fd, const char *data, size_t size)
{
    const struct timeval tick = {.tv_usec = 20000};

    if (setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL) < 0)
        return -1;
    ssize_t done = write(fd, data, size);
    int cause = errno;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    errno = cause;
    return done;
}

static void pass_on(struct streams *streams, struct stream *stream)
{
    ssize_t done =
        write_briefly(stream->sink, stream->buffer + stream->start, stream->end - stream->start);

    if (done >= 0) {
        stream->start += (size_t)done;
    } else if (errno != EINTR && errno != EAGAIN) {
        if (errno != EPIPE && errno != ECONNRESET)
            streams->failure = errno;
        /* The command now meets a broken pipe, much as it would have without us. */
        fd_close(&stream->source);
        stream->start = stream->end;
        streams->lost = true;
    }
}

static void take_in(struct streams *streams, struct stream *stream, bool draining)
{
    ssize_t done = read(stream->source, stream->buffer, BUFFER_SIZE);

    if (done < 0 && errno == EAGAIN && !draining)
        return;
    if (done <= 0) {
        streams->lost |= done < 0 && errno != EAGAIN;
        fd_close(&stream->source);
        return;
    }
    size_t size = (size_t)done;
    if (streams->limit && size > streams->limit - streams->count) {
        size = streams->limit - streams->count;
        streams->over_limit = true;
    }
    streams->count += size;
    if (stream->capture) {
        capture_add(stream->capture, stream->buffer, size);
    } else {
        stream->start = 0;
        stream->end = size;
    }
}

void streams_serve(struct streams *streams, const struct pollfd events[STREAM_COUNT], bool draining)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        if (has_backlog(stream) && events[i].revents)
            pass_on(streams, stream);
        else if (!has_backlog(stream) && stream->source >= 0 && events[i].revents)
            take_in(streams, stream, draining);
        while (draining && !has_backlog(stream) && stream->source >= 0)
            take_in(streams, stream, true);
    }
}

bool streams_are_done(const struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        if (streams->each[i].source >= 0 || has_backlog(&streams->each[i]))
            return false;
    return true;
}

void streams_release(struct streams *streams)
{
    streams_handed_over(streams);
    for (int i = 0; i < STREAM_COUNT; i++) {
        fd_close(&streams->each[i].source);
        free(streams->each[i].buffer);
    }
}
