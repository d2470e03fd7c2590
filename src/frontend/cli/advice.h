/* Telling the user what would help, once a run is over. */
#pragma once

#include "plan/plan.h"
#include "runtime/result.h"

/* On stderr: a dry run's changes or, on a terminal, how to go on with a stage. */
void advise_on_changes(const struct result *result);

/* Prints the plan's warnings on stderr. */
void advise_of_warnings(const struct plan *plan);

/* Says on stderr what the exit status alone leaves unclear. Only on a terminal, but for a trace. */
void advise_on_result(const struct result *result, const char *command);
