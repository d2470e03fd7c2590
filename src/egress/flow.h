/* One direction of a connection. It reads no more than it has been able to write. */
#pragma once

#include "base/buffer.h"

enum flow_event {
    FLOW_MOVED,
    FLOW_BLOCKED,
    FLOW_EMPTY,    /* nothing is waiting to be written */
    FLOW_ENDED,    /* the source has no more */
    FLOW_RESET,    /* the source failed */
    FLOW_UNWANTED, /* the sink failed */
};

struct flow {
    struct buffer *backlog; /* goes first */
    int pipe[2];            /* held only while it has bytes in it */
    size_t piped;
    bool done;
    bool
        sink_was_reset; /* the failed write took the news, so reading there now finds a clean end */
};

void flow_init(struct flow *flow, struct buffer *backlog);
void flow_release(struct flow *flow);

/* Writes what is waiting. */
enum flow_event flow_flush(struct flow *flow, int sink);

/* Reads a little into a buffer. */
enum flow_event flow_read(struct buffer *buffer, int source);

/* With nothing waiting, takes up to *size bytes without copying them, and says how many. */
enum flow_event flow_pump(struct flow *flow, int source, int sink, uint64_t *size);
