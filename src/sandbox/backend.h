/* What the supervisor needs of a way to build a sandbox. */
#pragma once

#include "sandbox/controls.h"

struct backend {
    int (*start)(const struct launch *launch, struct sandbox *sandbox, struct error *err);
    const char *(*shortfall)(enum control control, const struct launch *launch);
    /* For a first process that does not obey. It has not been reaped yet. */
    void (*force_end)(const struct sandbox *sandbox);
    /* Once that has been reaped, if it did not end well: ends what it left. NULL if the kernel
     * does. */
    int (*take_over)(const struct launch *launch, const struct sandbox *sandbox, pid_t broker,
                     struct error *err);
};

const struct backend *backend_of(const struct plan *plan);

/* Turns `auto` into the strongest backend that works, and tells `host` what planning needs for it.
 */
int backend_settle(struct policy *policy, struct host *host, struct arena *arena,
                   struct error *err) MUST_CHECK;

/* For a refusal by the namespace backend: adds the other to the hint, if it would take the policy.
 */
void backend_suggest_other(const struct policy *policy, const struct host *host, struct error *err);
