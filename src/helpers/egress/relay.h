/* One direction of a connection. It reads no more than it has been able to write. */
#pragma once

#include "base/buffer.h"

enum relay_event {
    RELAY_MOVED,
    RELAY_BLOCKED,
    RELAY_EMPTY,    /* nothing is waiting to be written */
    RELAY_ENDED,    /* the source has no more */
    RELAY_RESET,    /* the source failed */
    RELAY_UNWANTED, /* the sink failed */
};

struct relay {
    struct buffer *backlog; /* goes first */
    int pipe[2];            /* held only while it has bytes in it */
    size_t piped;
    bool done;
    bool
        sink_was_reset; /* the failed write took the news, so reading there now finds a clean end */
};

void relay_init(struct relay *relay, struct buffer *backlog);
void relay_release(struct relay *relay);

/* Writes what is waiting. */
enum relay_event relay_flush(struct relay *relay, int sink);

/* Reads a little into a buffer. */
enum relay_event relay_read(struct buffer *buffer, int source);

/* With nothing waiting, takes up to *size bytes without copying them, and says how many. */
enum relay_event relay_pump(struct relay *relay, int source, int sink, uint64_t *size);
