/*
 * Rewrites libseccomp's output as a shorter program with the same verdicts. The kernel compiles a
 * filter at each launch, at a cost that grows with its length. Part of the build tool.
 */
#pragma once

#include "base/bpf.h"

#include <stdbool.h>

struct scope {
    uint32_t architecture;
    bool is_first; /* no part before it has turned away other architectures and ABIs */
    int only;      /* the one call that it judges, or -1 */
};

/*
 * Calls that `original` allows, or that lie outside the scope, run off the end of `shorter`. Exits
 * unless the two agree on every call that can reach the part, with any arguments.
 */
void compress(const struct bpf_program *original, struct scope scope, struct bpf_program *shorter);
