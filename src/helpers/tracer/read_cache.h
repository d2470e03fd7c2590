/*
 * Remembers reads that were no denial and would be none again, because the command cannot change
 * the path. A compiler looks at the same few directories thousands of times.
 */
#pragma once

#include "helpers/tracer/calls.h"
#include "plan/plan.h"

#define ROUTINE_SLOTS 2048

/* Starts zeroed. A path that is too long is not kept, and a newer one may push out an older. */
struct routine {
    struct habit {
        char path[120];
        enum want want;
        bool follows;
    } slots[ROUTINE_SLOTS];
};

bool routine_has(const struct routine *routine, const char *path, const struct request *request);

/* For a request that was no denial. Keeps it if it qualifies. */
void routine_offer(struct routine *routine, const struct plan *plan, const char *path,
                   const struct request *request);
