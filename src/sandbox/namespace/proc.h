/* The sandbox's own /proc. */
#pragma once

#include "base/error.h"

/* Whether a process has the same number in the /proc that is mounted as in our system calls. */
bool proc_has_own_numbers(void);

/* A new, unattached /proc for the caller's PID namespace. */
int proc_new(struct error *err) MUST_CHECK;

/*
 * Once it is attached, closes the parts that belong to the whole host. Changes the current
 * directory. The masks are named relative to /proc.
 */
int proc_restrict(int proc, bool shares_network, const char *file_mask, const char *directory_mask,
                  struct error *err) MUST_CHECK;
