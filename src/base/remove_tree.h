/* Removing a tree that a command has had its hands on. */
#pragma once

#include "base/macros.h"

/*
 * Removes `name`, one component, from `dir` with all below it, whatever its depth and modes.
 * Follows no link and crosses no mount. A `name` that is not there is fine. Failures return -1
 * and set errno.
 */
int remove_tree(int dir, const char *name) MUST_CHECK;
