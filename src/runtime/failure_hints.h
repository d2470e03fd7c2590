/* For a command that failed: the flags that lift what may have stopped it. */
#pragma once

#include "runtime/result.h"

/* Adds to the plan's warnings. They are guesses, which decide nothing; --trace knows. */
void hint_for_failure(struct plan *plan, const struct result *result, const struct strings *argv);
