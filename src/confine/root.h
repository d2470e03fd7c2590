/* Building the sandbox's root from a plan, and moving into it. */
#pragma once

#include "plan/plan.h"

/* Afterwards the host's root is gone from the namespace. `root` is the new one's identity. */
int root_enter(const struct plan *plan, struct node *root, struct error *err) MUST_CHECK;
