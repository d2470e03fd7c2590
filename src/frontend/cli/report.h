/* The file that --report names, which may lie where the command can write. */
#pragma once

#include "plan/plan.h"
#include "policy/policy.h"
#include "runtime/result.h"

struct report {
    const char *path; /* NULL if there is nothing to write */
    struct output_place place;
    int fd;      /* the file; or, if the place is exposed, its directory */
    mode_t mode; /* of that directory before the run */
};

/* Finds out before the run whether the policy's report can be written. */
int report_prepare(struct report *report, struct policy *policy, const struct host *host,
                   struct error *err) MUST_CHECK;

/* Call it once the tree is gone. */
int report_write(struct report *report, const struct result *result, struct error *err) MUST_CHECK;
