/* Writing the limits into a new cgroup, in the words of v1 or of v2. */
#pragma once

#include "runtime/cgroup/cgroup.h"

/* The controllers that these limits need. */
unsigned settings_controllers(const struct cgroup_limits *limits);

/* Sets those of the limits that belong to `controllers`. */
int settings_apply(int cgroup, bool is_v2, unsigned controllers, const struct cgroup_limits *limits,
                   struct error *err) MUST_CHECK;
