/* How the monitor finds the files that a call names. Failures return -1 and set errno. */
#pragma once

#include "base/seccomp_notify.h"
#include "plan/plan.h"

/* An O_PATH descriptor for one of the caller's, or for AT_FDCWD its current directory. */
int caller_open_descriptor(const struct notification *notification, int fd) MUST_CHECK;

/*
 * The same for a path, as the caller would resolve it. No magic link is followed but one to the
 * caller's descriptors at the start, so the file's real path means what it says.
 */
int caller_open_path(const struct notification *notification, int dir, const char *path,
                     bool follows) MUST_CHECK;

/* For a file that is on no file system, such as a pipe, it does not start with a slash. */
int real_path_of(int fd, char path[static PATH_MAX]) MUST_CHECK;

/* Whether a real path lies in a writable grant or a private directory. */
bool path_is_writable(const struct plan *plan, const char *path);

/*
 * The terminals and socket files that the sandbox has made, among the host's. Each is kept open by
 * an O_PATH descriptor, so that no other file gets its inode. Adding fails with ENOSPC.
 */
int own_files_add(int fd) MUST_CHECK;
bool own_files_have(int fd);
