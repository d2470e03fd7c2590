/* Before the command starts, its process checks that the controls hold, each once it is in place.
 */
#pragma once

#include "plan/plan.h"

/* Its identity, privileges and filter. */
int self_check_process(const struct plan *plan, struct error *err) MUST_CHECK;

int self_check_workspace(const struct plan *plan, struct error *err) MUST_CHECK;

/* With namespaces: the masks, what is read-only, and the workspace. */
int self_check_entries(const struct plan *plan, struct error *err) MUST_CHECK;

/* With namespaces: that `root` is the root, and the host's is gone. */
int self_check_root(const struct node *root, struct error *err) MUST_CHECK;

#define fail_check(err, ...) fail(err, E_SELF_CHECK_FAILED, "self-check: " __VA_ARGS__)
