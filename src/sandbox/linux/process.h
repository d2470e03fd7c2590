/* Ridding a new process of what it inherited from pinfold's caller. */
#pragma once

#include "sandbox/namespace/backend.h"

/* Gives every signal its default action, and blocks none. */
int process_reset_signals(struct error *err) MUST_CHECK;

/*
 * Moves a new child to another processor, if there is one, and leaves it free to go anywhere again.
 * The scheduler often keeps it waiting behind its parent, though the two are to work side by side.
 */
int process_move_aside(pid_t child, struct error *err) MUST_CHECK;

/* Blanks what /proc/PID/cmdline and environ show, and closes the rest of /proc/PID and ptrace. */
int process_conceal(char **argv, struct error *err) MUST_CHECK;

/*
 * For a child of the supervisor that stays outside the sandbox. Ties it to the supervisor's life,
 * leaves it no descriptor but the two given, and wipes the caller's secrets from it.
 */
int process_become_helper(const struct launch *launch, const char *name, int first, int second,
                          struct error *err) MUST_CHECK;
