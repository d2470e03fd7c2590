/*
 * Remembers reads that were no denial and would be none again, because the command cannot change
 * the path. A compiler looks at the same few directories thousands of times.
 */
#pragma once

#include "base/path_calls.h"
#include "helpers/tracer/tracer.h"

#define READ_CACHE_SLOTS 2048

/* Starts zeroed. A path that is too long is not kept, and a newer one may push out an older. */
struct read_cache {
    struct cached_read {
        char path[120];
        enum want want;
        bool follows;
    } slots[READ_CACHE_SLOTS];
};

bool read_cache_has(const struct read_cache *cache, const char *path,
                    const struct request *request);

/* For a request that was no denial. Keeps it if it qualifies. */
void read_cache_offer(struct read_cache *cache, const struct tracer_config *config,
                      const char *path, const struct request *request);
