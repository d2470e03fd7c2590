/* Ridding a new process of what it inherited from pinfold's caller. */
#pragma once

#include "confine/launch.h"

/* Gives every signal its default action, and blocks none. */
int process_reset_signals(struct error *err) MUST_CHECK;

/* Puts the streams in place, and closes all but them, the kept descriptors and `channel`. */
int process_set_descriptors(const struct launch *launch, int channel, struct error *err) MUST_CHECK;

/* Blanks what /proc/PID/cmdline and environ show, and closes the rest of /proc/PID and ptrace. */
int process_conceal(char **argv, struct error *err) MUST_CHECK;

/* Refuses a descriptor that is not open, or that would be a way out. */
int process_check_descriptors(const struct descriptors *kept, struct error *err) MUST_CHECK;
