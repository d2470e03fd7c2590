/* Building the sandbox's root from a plan, and moving into it. */
#pragma once

#include "confine/launch.h"

/*
 * Moves the whole namespace into the new root, and detaches the host's. The mount for /proc arrives
 * over the socket `proc_source`. `root` is set to the new root's identity.
 */
int root_enter(const struct launch *launch, int proc_source, struct node *root,
               struct error *err) MUST_CHECK;
