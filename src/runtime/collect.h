/* Taking files from a sandbox whose last job has ended. See docs/serve.md. */
#pragma once

#include "runtime/job.h"

/*
 * After job_conclude, for a command with `keeps_view`: adds the matches to the result, which also
 * says what was skipped, or why the search failed. It gives up when `lifeline` hangs up.
 */
void job_collect(struct job *job, const struct strings *patterns, int lifeline);
