/*
 * --watch-memory: where there is no cgroup for --memory, the supervisor measures the tree from time
 * to time. That is weaker, and a result says so.
 */
#pragma once

#include "base/error.h"
#include "base/io.h"
#include "base/loop.h"

#include <stdint.h>

#define MEMORY_WATCH_SHORTFALL                                                                     \
    "there is no cgroup for it, so pinfold only measured the tree from time to time "              \
    "(--watch-memory); a command can exceed the limit between two looks, or hide memory"

struct sandbox;

/* Zeroed, it is off. */
struct memory_watch {
    uint64_t limit;
    double due_at;
    bool has_asked_for_stores;
    struct descriptors stores; /* see resources_send_stores */
    uint64_t left;             /* what those have held at the least since the last kill */
};

/* Refuses a host whose /proc does not show a tree. */
int memory_watch_open(struct memory_watch *watch, uint64_t limit, struct error *err) MUST_CHECK;

/* Takes over `fd`. */
void memory_watch_add_store(struct sandbox *sandbox, int fd);

void memory_watch_schedule(const struct sandbox *sandbox, struct loop *loop);

/*
 * Adds to `memory_kills` if the tree is over its limit, which ends a run. In a sandbox that lasts
 * it kills the largest process, as the kernel would. If it cannot measure, it kills the sandbox.
 */
void memory_watch_serve(struct sandbox *sandbox);

void memory_watch_close(struct memory_watch *watch);
