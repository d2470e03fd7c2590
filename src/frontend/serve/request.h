/* One line of `pinfold serve`'s input. See docs/serve.md. */
#pragma once

#include "base/buffer.h"
#include "runtime/job.h"

#define REQUEST_MAX_BYTES ((size_t)32 << 20)
#define REQUEST_MAX_ID 1024

struct request {
    struct policy own; /* holds its memory, variables and timeout, read as a policy's are */
    const char *id;    /* as JSON in ASCII; "null" if the line has none that can be used */
    bool cancels;
    struct command command; /* with its own timeout, or else the policy's */
    struct span input;
};

/* Refuses what would widen `policy`. Sets `id`, and must be released, whatever the outcome. */
int request_parse(struct request *request, struct span line, const struct policy *policy,
                  struct error *err) MUST_CHECK;
void request_release(struct request *request);
