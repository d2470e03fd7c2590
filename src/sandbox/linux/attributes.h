/*
 * A listener makes a call that changes a file's attributes in the caller's place, by a descriptor,
 * so that the file that it has looked at is the one that changes. Failures return -1 and set errno.
 */
#pragma once

#include "base/seccomp_notify.h"
#include "plan/plan.h"

/* The other two are only for such a call. */
bool attribute_is_changed_by(const struct notification *notification);

/* An O_PATH descriptor. */
int attribute_open_file(const struct notification *notification) MUST_CHECK;

/* Refuses what would make a setgid program, or let a setuid one be rewritten. */
int attribute_change(const struct plan *plan, const struct notification *notification,
                     int fd) MUST_CHECK;
