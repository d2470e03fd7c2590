/* The cgroup that holds the command and all that it starts, for the limits that need one. */
#pragma once

#include "base/error.h"
#include "base/resource_limits.h"

#include <poll.h>
#include <stddef.h>

struct cgroup;

/*
 * Sweeps away what killed runs have left, and makes a cgroup with these limits, of which at least
 * one is set. Fails with limit_unenforceable and the remedy, leaving nothing.
 */
struct cgroup *cgroup_create(const struct cgroup_limits *limits, struct error *err) MUST_CHECK;

/* A single-threaded process joins by writing "0" to each file that is not -1. They stay ours. */
void cgroup_get_join_files(const struct cgroup *cgroup, int files[CGROUP_MAX_FILES]);

/* Returns how many there are. They point into the cgroup. */
size_t cgroup_get_views(struct cgroup *cgroup, struct cgroup_view views[CGROUP_MAX_FILES]);

/* What to poll for news of a memory kill; its fd is -1 if there is no memory limit. */
struct pollfd cgroup_want(const struct cgroup *cgroup);

/* How often the tree has run out of memory at its limit. Takes the news, so that poll waits again.
 */
uint64_t cgroup_count_oom(struct cgroup *cgroup);

/* Each is 0 unless one of the cgroup's controllers counts it. */
struct cgroup_usage {
    double cpu_ms;
    long peak_kb;
};

/* These two take NULL too. */
struct cgroup_usage cgroup_measure(const struct cgroup *cgroup);
bool cgroup_knows_peak(const struct cgroup *cgroup);

/*
 * Removes an unused cgroup, but keeps its place until cgroup_remove. Processes forked meanwhile can
 * make theirs there, although none of them is alone in its own.
 */
void cgroup_keep_only_place(struct cgroup *cgroup);

/* Call it when the tree is gone. Takes NULL too. */
void cgroup_remove(struct cgroup *cgroup);
