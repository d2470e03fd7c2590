/* The last step before the command: trying, from its place, what must work and what must not. */
#pragma once

#include "confine/launch.h"

/* `root` is the identity that root_enter gave. Creates no file. */
int self_check(const struct launch *launch, const struct node *root, struct error *err) MUST_CHECK;

/* The part of it that holds in either backend: privileges, the filter, a writable workspace. */
int self_check_process(const struct plan *plan, struct error *err) MUST_CHECK;

#define fail_check(err, ...) fail(err, E_SELF_CHECK_FAILED, "self-check: " __VA_ARGS__)
