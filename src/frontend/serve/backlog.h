/*
 * The requests that wait for their turn. A cancellation comes behind them in the input, so they are
 * read far ahead: first into memory, and then into a temporary file that has no name.
 */
#pragma once

#include "base/buffer.h"

#include <sys/queue.h>
#include <sys/types.h>

#define BACKLOG_MEMORY ((size_t)64 << 20)
#define BACKLOG_FILE ((size_t)1 << 30)

struct waiting {
    const char *id; /* in `bytes` */
    bool needs_own_sandbox;
    size_t size;  /* of its line */
    off_t offset; /* of that in the file; or -1, and it follows the id */
    TAILQ_ENTRY(waiting) link;
    char bytes[];
};

struct backlog {
    TAILQ_HEAD(, waiting) queue; /* the oldest first */
    void *by_id;
    size_t most;
    size_t count;
    size_t in_memory; /* bytes */
    size_t in_file;
    int file; /* or -1 */
    off_t end;
    bool has_overflowed; /* the file did not take the last line */
};

void backlog_init(struct backlog *backlog, size_t most);
bool backlog_is_full(const struct backlog *backlog);

/* The id is not in use. Returns NULL when memory runs out. */
struct waiting *backlog_add(struct backlog *backlog, const char *id, struct span line) MUST_CHECK;

struct waiting *backlog_find(const struct backlog *backlog, const char *id);

/* Its line, for the caller to free; or NULL with errno. */
char *backlog_read(const struct backlog *backlog, const struct waiting *waiting) MUST_CHECK;

void backlog_remove(struct backlog *backlog, struct waiting *waiting);
void backlog_release(struct backlog *backlog);
