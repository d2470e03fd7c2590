/* The policy under which a command is watched. */
#pragma once

#include "plan/plan.h"
#include "policy/policy.h"

/* A copy that can take more grants, denies and hosts. Release it; `original` must outlive it. */
int policy_derive(struct policy *copy, const struct policy *original, struct error *err) MUST_CHECK;

/* Derives one that shows the host, drops all writes and records what is touched. */
int trial_derive(struct policy *trial, const struct policy *own, struct error *err) MUST_CHECK;

/* Makes the home writable, as the private one of an ordinary run is. `plan` is that of `trial`. */
int trial_open_home(struct policy *trial, const struct plan *plan, struct error *err) MUST_CHECK;
