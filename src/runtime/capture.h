/* Keeps the start and the end of a stream in bounded memory, with secrets redacted. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

#define ANSWER_MAX_BYTES ((size_t)1 << 20)

enum {
    STREAM_OUT,
    STREAM_ERR,
    STREAM_ANSWER, /* a tool's */
    STREAM_COUNT
};

struct capture {
    char *data;       /* the head, then a ring for the tail; one run of bytes once finished */
    size_t size;      /* set by capture_finish */
    uint64_t omitted; /* likewise: how many bytes are missing from the middle */
    uint64_t total;
    size_t most;     /* to keep; it can be changed until the first bytes come */
    size_t capacity; /* of `data`, which grows as they do */

    /* The last bytes wait here until it is known whether a secret starts in them. */
    const struct strings *secrets;
    char *waiting;
    char *redacted; /* the same bytes, as they will be kept */
    size_t waiting_size;
    size_t overlap;
};

/* `secrets` must outlive the capture. Returns -1 when memory runs out. */
int capture_init(struct capture *capture, size_t most, const struct strings *secrets) MUST_CHECK;
void capture_add(struct capture *capture, const char *data, size_t size);
void capture_finish(struct capture *capture);
void capture_release(struct capture *capture);
