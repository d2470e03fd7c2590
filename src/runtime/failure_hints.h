/* For a command that failed: the flags that lift what may have stopped it. */
#pragma once

#include "runtime/job.h"

/*
 * Adds to the plan's warnings or, if the command could not be executed, to the error's hint. They
 * are guesses, which decide nothing; --trace knows. A server's or session's command `is_requested`.
 */
void hint_for_failure(struct sandbox *sandbox, struct result *result, const struct command *command,
                      bool is_requested);
