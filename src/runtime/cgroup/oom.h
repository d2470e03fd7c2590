/*
 * Noticing that a cgroup ran out of memory at its own limit. The kernel's count of kills is no use
 * for that: it includes those made for an ancestor's limit, and for the host.
 */
#pragma once

#include "base/error.h"

#include <poll.h>
#include <stdint.h>

struct oom_watch {
    int own;   /* v2: memory.events. v1: an eventfd, which hears of ancestors too */
    int above; /* v1: an eventfd for the parent. v2: -1 */
    uint64_t own_count;
    uint64_t above_count;
};

#define OOM_WATCH_NONE ((struct oom_watch){.own = -1, .above = -1})

int oom_watch_start(struct oom_watch *watch, int cgroup, int parent, bool is_v2,
                    struct error *err) MUST_CHECK;
struct pollfd oom_watch_want(const struct oom_watch *watch);
bool oom_watch_has_fired(struct oom_watch *watch);
void oom_watch_stop(struct oom_watch *watch);
