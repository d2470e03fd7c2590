/* How a listener finds the files that a call names. Failures return -1 and set errno. */
#pragma once

#include "base/seccomp_notify.h"

/* An O_PATH descriptor for one of the caller's, or for AT_FDCWD its current directory. */
int caller_open_descriptor(const struct notification *notification, int fd) MUST_CHECK;

/*
 * The same for a path, as the caller would resolve it. No magic link is followed but one to the
 * caller's descriptors at the start, so the file's real path means what it says.
 */
int caller_open_path(const struct notification *notification, int dir, const char *path,
                     bool follows) MUST_CHECK;
