/* What everyday work makes at the top of a git directory. */
#pragma once

#include <stdbool.h>

/* Whether the name holds data or an operation's state, and no setting or program. */
bool git_name_is_writable(const char *name);
