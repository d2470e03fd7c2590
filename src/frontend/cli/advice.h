/* Telling the user what would help, once a run is over. */
#pragma once

#include "plan/plan.h"
#include "runtime/result.h"

/* Names the flag that would make a command that was not found, or not executable, run. */
void advise_on_command(struct error *err, const char *command, struct plan *plan,
                       const struct host *host);

/* Prints the plan's warnings on stderr. */
void advise_of_warnings(const struct plan *plan);

/* Says on stderr what the exit status alone leaves unclear. Only on a terminal, but for a trace. */
void advise_on_result(const struct result *result, const char *command);
