/*
 * A sandbox that is built before its command is known. The command's process waits, confined and
 * checked, for memory that it shares with the supervisor to name the command.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* More than the kernel takes by default. */
#define HOLD_MAX_BYTES ((size_t)4 << 20)

struct job {
    struct strings argv;
    struct strings env; /* NAME=VALUE, over the plan's */
};

struct hold;

struct hold *hold_new(void) MUST_CHECK;
void hold_free(struct hold *hold);

bool hold_fits(const struct job *job);

/* In the supervisor, with a job that fits: lets the command's process go on. */
void hold_release(struct hold *hold, const struct job *job);

/*
 * In the command's process: says on `channel` that it is ready, and waits. Fails if one of the
 * sandbox's mounts has gone meanwhile. The job's `argv` has a NULL after its end.
 */
const struct job *hold_wait(struct hold *hold, int channel, struct error *err) MUST_CHECK;
