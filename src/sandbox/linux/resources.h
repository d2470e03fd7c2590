/* Limits on what a command's tree may use. */
#pragma once

#include "sandbox/controls.h"
#include "sandbox/spec.h"

/* RLIMIT_NPROC counts a user namespace's processes apart from the rest, but does not bind root. */
bool resources_are_bound_by_rlimit(const struct plan *plan);

/* The limits of the plan that only a cgroup can enforce. Returns whether there are any. */
bool resources_need_cgroup(const struct plan *plan, struct cgroup_limits *limits);

/* Whether a process storm is capped, although the policy does not say at what. */
bool resources_cap_by_default(const struct plan *plan);

/* These run in a job's process. `proc` is the new /proc of its own, new PID namespace. */
int resources_cap_pids(const struct sandbox_spec *spec, int proc, control_set *applied,
                       struct error *err) MUST_CHECK;
int resources_apply(struct sandbox_spec *spec, control_set *applied, struct error *err) MUST_CHECK;

/*
 * Sends the supervisor the sandbox's stores, where memory stays without a process: the top of each
 * private directory, and the table of its own System V segments.
 */
int resources_send_stores(const struct plan *plan, int channel, struct error *err) MUST_CHECK;

/* A size of 0 is no limit. */
int resources_limit_file_size(uint64_t size, control_set *applied, struct error *err) MUST_CHECK;
