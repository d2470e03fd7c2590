/* Limits on what the command's tree may use. */
#pragma once

#include "sandbox/namespace/backend.h"

#define DEFAULT_PROCESS_CAP 4096

/* RLIMIT_NPROC counts a user namespace's processes apart from the rest, but does not bind root. */
bool resources_are_bound_by_rlimit(const struct plan *plan);

/* The limits of the plan that only a cgroup can enforce. */
struct cgroup_limits resources_for_cgroup(const struct plan *plan);

/* Whether a process storm is capped, although the policy does not say at what. */
bool resources_cap_by_default(const struct plan *plan);

/* These run in the command's process. `proc` is the new /proc of its own, new PID namespace. */
int resources_cap_pids(const struct launch *launch, int proc, struct error *err) MUST_CHECK;
int resources_apply(const struct launch *launch, struct error *err) MUST_CHECK;
