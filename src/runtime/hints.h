/* The flag that would allow what was denied. */
#pragma once

#include "base/report.h"
#include "plan/plan.h"

/* NULL if the plan grants it, so that the refusal is the file's own; or if memory runs out. */
const char *hint_for_path(const struct plan *plan, const struct helper_report *denial,
                          struct arena *arena);

const char *hint_for_call(const struct plan *plan, int number, uint64_t first_argument);

/* Sets the hint for a command that was not found, or not executable. */
void hint_for_command(struct error *err, const char *command, const struct plan *plan,
                      const struct policy *policy, const struct host *host);
