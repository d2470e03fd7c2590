/* Ridding a new process of what it inherited from pinfold's caller. */
#pragma once

#include "base/error.h"

/* Gives every signal its default action, and blocks none. */
int process_reset_signals(struct error *err) MUST_CHECK;

/* Blanks what /proc/PID/cmdline and environ show, and closes the rest of /proc/PID and ptrace. */
int process_conceal(char **argv, struct error *err) MUST_CHECK;
