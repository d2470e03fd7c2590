/* How much memory a tree holds that the kernel cannot simply drop, as far as /proc shows it. */
#pragma once

#include "base/io.h"
#include "runtime/sampler.h"

/* In bytes. */
struct memory_usage {
    uint64_t total;
    uint64_t stored; /* the part that outlives every process: files, and System V segments */
    pid_t largest;   /* or 0 */
};

/*
 * `tree` is sorted. `stores` are as resources_send_stores gives them. A total up to `limit` may
 * count shared pages more than once, since it is slow to divide them up. Sets errno.
 */
int memory_measure(const struct samples *tree, const struct descriptors *stores, uint64_t limit,
                   struct memory_usage *usage) MUST_CHECK;
