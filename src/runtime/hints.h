/* The flag that would allow what was denied. */
#pragma once

#include "plan/plan.h"

#include <linux/seccomp.h>

struct wish {
    const char *target; /* clean; as it is reported */
    const char *real;   /* the same without links */
    bool writes;
    bool is_there;     /* in the sandbox */
    bool needs_parent; /* a name is made or removed */
};

/* NULL if the plan grants it, so that the refusal is the file's own; or if memory runs out. */
const char *hint_for_path(const struct plan *plan, const struct wish *wish, struct arena *arena);

const char *hint_for_call(const struct plan *plan, const struct seccomp_data *call);
