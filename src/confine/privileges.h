/* Capabilities, securebits and no_new_privs. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Gives up every capability in every set, and locks the securebits. */
int privileges_drop(struct error *err) MUST_CHECK;

/* Empties the sets that any process may empty: for one that will execute nothing. */
int privileges_shed(struct error *err) MUST_CHECK;

/* Sets no_new_privs. */
int privileges_freeze(struct error *err) MUST_CHECK;

/* Reads all of that back. Returns what is amiss, or NULL. */
const char *privileges_find_remnant(void);

/*
 * Sets aside root's power to pass file permissions, so that planning sees the host as the command
 * will; `saved` is for privileges_resume.
 */
int privileges_pause(uint32_t *saved, struct error *err) MUST_CHECK;
int privileges_resume(uint32_t saved, struct error *err) MUST_CHECK;
