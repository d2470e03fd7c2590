/*
 * The spawner: the confined process from which each job of a session is forked.
 *
 * Jobs must share one Landlock domain, or one could not signal another or reach its sockets. They
 * also share the work of confinement, which is done once. The spawner holds no more than a command
 * does, and its children are init's, which alone tells how they ended. A command can kill or stop
 * it, and the supervisor then has it replaced or continued.
 */
#pragma once

#include "sandbox/linux/job_process.h"

/* Takes requests from the job's channel. Returns only in a new job's process, with that in `job`.
 */
void spawner_run(struct job_process *job);
