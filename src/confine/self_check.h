/* The last step before the command: trying, from its place, what must work and what must not. */
#pragma once

#include "confine/launch.h"

/* `root` is the identity that root_enter gave. Creates no file. */
int self_check(const struct launch *launch, const struct node *root, struct error *err) MUST_CHECK;
