/*
 * Finding and reading the files that patterns match, in a tree that nobody vouches for. The caller
 * has confined this process, so that the kernel decides what it can reach.
 */
#pragma once

#include "base/arena.h"
#include "base/message.h"

#define COLLECT_MAX_FILES 10000
#define COLLECT_MAX_BYTES ((size_t)32 << 20)
#define COLLECT_MAX_NAMES 500000
#define COLLECT_MAX_SKIPPED 1000
#define COLLECT_MS 10000

struct collector {
    int own_fds; /* this process's /proc/self/fd */
    bool (*is_denied)(const void *context, const char *real_path);
    const void *context;
};

/*
 * Adds three items for each match: its path, why it was skipped or else nothing, and its content.
 * Then come an empty path, and a size_t that counts all that were skipped, listed or not.
 */
void collect_matches(const struct collector *collector, const struct strings *patterns,
                     struct bundle *found);
