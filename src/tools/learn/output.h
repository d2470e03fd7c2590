/* Where the learned policy goes. That may be where earlier commands could plant links. */
#pragma once

#include "base/json.h"
#include "plan/plan.h"
#include "policy/policy.h"

struct output {
    const char *path; /* NULL for a descriptor */
    int fd;           /* the caller's, if there is no path */
    struct output_place place;
};

/* Finds out before the run whether `path` can be written, and changes nothing. NULL is stdout. */
int output_prepare(struct output *output, const char *path, struct policy *policy,
                   const struct host *host, struct error *err) MUST_CHECK;

int output_write(const struct output *output, const json_t *document, struct error *err) MUST_CHECK;
