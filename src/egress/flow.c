#include "egress/flow.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIPE_SIZE (1 << 20)
#define READ_SIZE 8192

/* Only a flow that is held up keeps a pipe, and so many would eat the user's quota of them. */
#define MAX_PIPES 16

static int spare_pipes[MAX_PIPES][2];
static size_t spare_count;
static size_t pipe_count;

static bool borrow_pipe(struct flow *flow)
{
    if (spare_count > 0) {
        spare_count--;
        flow->pipe[0] = spare_pipes[spare_count][0];
        flow->pipe[1] = spare_pipes[spare_count][1];
        return true;
    }
    if (pipe_count == MAX_PIPES || pipe2(flow->pipe, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    /* A smaller one is only slower. */
    fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    pipe_count++;
    return true;
}

static void return_pipe(struct flow *flow)
{
    spare_pipes[spare_count][0] = fd_take(&flow->pipe[0]);
    spare_pipes[spare_count++][1] = fd_take(&flow->pipe[1]);
}

void flow_init(struct flow *flow, struct buffer *backlog)
{
    *flow = (struct flow){backlog, .pipe = {-1, -1}};
}

void flow_release(struct flow *flow)
{
    pipe_count -= flow->pipe[0] >= 0;
    fd_close(&flow->pipe[0]);
    fd_close(&flow->pipe[1]);
    flow->piped = 0;
}

static enum flow_event after_failed_write(struct flow *flow)
{
    flow->sink_was_reset = errno == ECONNRESET;
    return errno == EAGAIN ? FLOW_BLOCKED : FLOW_UNWANTED;
}

enum flow_event flow_flush(struct flow *flow, int sink)
{
    struct span bytes = buffer_span(flow->backlog);
    ssize_t done;

    if (bytes.size > 0) {
        done = send(sink, bytes.data, bytes.size, MSG_NOSIGNAL);
        buffer_drop(flow->backlog, done > 0 ? (size_t)done : 0);
    } else if (flow->piped > 0) {
        done = splice(flow->pipe[0], NULL, sink, NULL, flow->piped, SPLICE_F_NONBLOCK);
        flow->piped -= done > 0 ? (size_t)done : 0;
        if (flow->piped == 0)
            return_pipe(flow);
    } else {
        return FLOW_EMPTY;
    }
    return done > 0 ? FLOW_MOVED : after_failed_write(flow);
}

static enum flow_event after_reading(ssize_t done)
{
    if (done >= 0)
        return done > 0 ? FLOW_MOVED : FLOW_ENDED;
    return errno == EAGAIN ? FLOW_BLOCKED : FLOW_RESET;
}

enum flow_event flow_read(struct buffer *buffer, int source)
{
    char bytes[READ_SIZE];
    ssize_t done = recv(source, bytes, sizeof(bytes), 0);

    if (done > 0 && buffer_add(buffer, (struct span){bytes, (size_t)done, false}) < 0)
        return FLOW_RESET;
    return after_reading(done);
}

/* Peeks, and then discards only what the sink took: a flow that is held up holds no memory. */
static enum flow_event copy(struct flow *flow, int source, int sink, size_t most, uint64_t *size)
{
    static char bytes[64 << 10];
    ssize_t seen = recv(source, bytes, MIN(most, sizeof(bytes)), MSG_PEEK);

    if (seen <= 0)
        return after_reading(seen);
    ssize_t sent = send(sink, bytes, (size_t)seen, MSG_NOSIGNAL);
    if (sent < 0)
        return after_failed_write(flow);
    *size = (uint64_t)sent;
    return recv(source, bytes, (size_t)sent, MSG_TRUNC) == sent ? FLOW_MOVED : FLOW_RESET;
}

enum flow_event flow_pump(struct flow *flow, int source, int sink, uint64_t *size)
{
    size_t most = MIN(*size, PIPE_SIZE);

    *size = 0;
    if (!borrow_pipe(flow))
        return copy(flow, source, sink, most, size);
    ssize_t done = splice(source, NULL, flow->pipe[1], NULL, most, SPLICE_F_NONBLOCK);
    if (done > 0) {
        *size = flow->piped = (size_t)done;
        return FLOW_MOVED;
    }
    return_pipe(flow);
    /* splice also stops for good at TCP's urgent mark, which recv steps over. */
    return done == 0 || errno == EAGAIN ? copy(flow, source, sink, most, size) : FLOW_RESET;
}
