/* The pinfold processes that sessions and stages start. */
#pragma once

#include "frontend/lib/request.h"
#include "frontend/lib/result.h"

/*
 * Serves a session with the policy, or attaches to the one that has `name`. The process's stdin
 * stream is a socket for both directions. Sets `err`, to E_NONE if it has started.
 */
struct pinfold_process *process_start_session(const struct request *request, const char *name,
                                              struct error *err) MUST_CHECK;

/* Runs the program with these arguments, and reads the JSON that it prints. */
struct pinfold_result *process_review_stage(const char *const *words) MUST_CHECK;

/* Appends what it wrote to stderr, such as the dynamic loader's complaint. */
void process_add_diagnostics(const struct pinfold_process *process, struct error *err);
