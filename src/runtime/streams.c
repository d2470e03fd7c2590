#include "runtime/streams.h"

#include "base/io.h"
#include "runtime/timed_io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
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

/* Only a pipe's owner can open it as /dev/stdout. */
static int lend(const struct stream *stream, const struct plan *plan)
{
    return plan->is_other_user ? fchown(stream->source, plan->identity.uid, (gid_t)-1) : 0;
}

static bool outputs_are_one_file(void)
{
    struct stat out;
    struct stat err;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

static int open_pipes(struct streams *streams, bool captures, const struct plan *plan,
                      const struct pty_request *pty)
{
    /* Two pipes into one file would lose the order of the lines. */
    bool shared = !captures && outputs_are_one_file();

    for (int i = STREAM_OUT; i <= STREAM_ERR; i++) {
        struct stream *stream = &streams->each[shared ? 0 : i];
        if (pty->replaces[i + 1])
            continue;
        if (stream->inner < 0 && open_pipe(stream) < 0)
            return -1;
        if (lend(stream, plan) < 0)
            return -1;
        streams->fds[i + 1] = stream->inner;
    }
    return captures ? 0 : timed_io_prepare();
}

int streams_open(struct streams *streams, struct capture *captures, const struct plan *plan,
                 const struct pty_request *pty, struct error *err)
{
    streams->limit = plan->settings.limits.output;
    for (int i = STREAM_OUT; i <= STREAM_ERR && captures; i++)
        streams->each[i].capture = &captures[i];
    for (int fd = 0; fd < 3; fd++)
        streams->fds[fd] = fd;
    if ((captures || streams->limit) && open_pipes(streams, captures, plan, pty) < 0)
        return fail_setup(err, "cannot make pipes for the output");
    return 0;
}

int streams_add_answer(struct streams *streams, int source, struct capture *capture,
                       const struct plan *plan, struct error *err)
{
    struct stream *stream = &streams->each[STREAM_ANSWER];

    *stream = (struct stream){source, -1, -1, capture, .buffer = malloc(BUFFER_SIZE)};
    if (!stream->buffer || fcntl(source, F_SETFL, O_NONBLOCK) < 0 || lend(stream, plan) < 0)
        return fail_setup(err, "cannot make a pipe for the answer");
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

void streams_watch(struct streams *streams, struct loop *loop)
{
    for (struct stream *stream = streams->each; stream < streams->each + STREAM_COUNT; stream++)
        if (has_backlog(stream))
            loop_watch(loop, stream->sink, POLLOUT, &stream->events);
        else
            loop_watch(loop, streams->is_paused ? -1 : stream->source, POLLIN, &stream->events);
}

static void pass_on(struct streams *streams, struct stream *stream)
{
    ssize_t done =
        timed_write(stream->sink, stream->buffer + stream->start, stream->end - stream->start);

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

size_t streams_count(struct streams *streams, size_t size)
{
    if (streams->limit && size > streams->limit - streams->count) {
        size = streams->limit - streams->count;
        streams->over_limit = true;
    }
    streams->count += size;
    return size;
}

static void leftovers_remove(struct leftovers *leftovers, size_t index)
{
    close(leftovers->fds[index]);
    memmove(leftovers->fds + index, leftovers->fds + index + 1,
            (--leftovers->count - index) * sizeof(int));
}

static void end_stream(struct streams *streams, struct stream *stream)
{
    struct leftovers *leftovers = streams->leftovers;

    if (leftovers && fd_wait(stream->source, 0, 0) == 0) {
        if (leftovers->count == COUNT_OF(leftovers->fds))
            leftovers_remove(leftovers, 0);
        leftovers->events[leftovers->count] = 0;
        leftovers->fds[leftovers->count++] = fd_take(&stream->source);
    }
    fd_close(&stream->source);
}

/* A terminal does not count all that is on its way. */
static int count_unread(const struct stream *stream)
{
    int count;

    return stream->is_terminal || ioctl(stream->source, FIONREAD, &count) < 0 ? 1 << 20 : count;
}

static void take_in(struct streams *streams, struct stream *stream, bool draining)
{
    if (draining && !stream->is_draining)
        stream->left = count_unread(stream);
    stream->is_draining = draining;
    ssize_t done = read(stream->source, stream->buffer,
                        draining ? MIN(BUFFER_SIZE, (size_t)stream->left) : BUFFER_SIZE);

    if (done < 0 && errno == EAGAIN && !draining)
        return;
    if (done <= 0) {
        streams->lost |= done < 0 && errno != EAGAIN && !stream->is_terminal;
        end_stream(streams, stream);
        return;
    }
    size_t size = (size_t)done;
    stream->left -= draining ? (int)done : 0;
    if (stream == &streams->each[STREAM_ANSWER])
        streams->answer_is_too_large |= (streams->answer_size += size) > ANSWER_MAX_BYTES;
    else
        size = streams_count(streams, size);
    if (streams->deliver) {
        streams->deliver(streams->context, (int)(stream - streams->each),
                         (struct span){stream->buffer, size, false});
    } else if (stream->capture) {
        capture_add(stream->capture, stream->buffer, size);
    } else {
        stream->start = 0;
        stream->end = size;
    }
}

void streams_serve(struct streams *streams, bool draining)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        if (has_backlog(stream) && stream->events)
            pass_on(streams, stream);
        else if (!has_backlog(stream) && stream->source >= 0 && stream->events)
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

void leftovers_watch(struct leftovers *leftovers, struct loop *loop)
{
    for (size_t i = 0; i < leftovers->count; i++)
        loop_watch(loop, leftovers->fds[i], POLLIN, &leftovers->events[i]);
}

void leftovers_serve(struct leftovers *leftovers)
{
    static char dropped[BUFFER_SIZE];

    for (size_t i = leftovers->count; i-- > 0;) {
        ssize_t size = leftovers->events[i] ? read(leftovers->fds[i], dropped, sizeof(dropped)) : 1;
        if (size == 0 || (size < 0 && errno != EAGAIN))
            leftovers_remove(leftovers, i);
    }
}

void leftovers_close(struct leftovers *leftovers)
{
    while (leftovers->count > 0)
        leftovers_remove(leftovers, leftovers->count - 1);
}
