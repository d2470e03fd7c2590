/* Looking at files in a layer or on the host, through no link. Failures return -1 and set errno. */
#pragma once

#include "workspace/stage/manifest.h"

#include <sys/types.h>

/* Opens `path` below `top`, across no link and no mount. A FIFO does not make it wait. */
int file_open(int top, const char *path, int flags) MUST_CHECK;

/* Zeroes the state if `dir` is negative or has no such name. `born` may be NULL. */
int file_read_state(int dir, const char *name, struct file_state *state, uint64_t *born) MUST_CHECK;

/* Whether the host's file is still the one that it was. */
bool file_is_unchanged(const struct file_state *then, const struct file_state *now);

/* The mode that a staged file gets on the host. */
mode_t file_safe_mode(const struct file_state *staged);

/* "file", "directory", "symlink", "fifo", "socket" or "device". */
const char *file_type_name(mode_t mode);

/* 1 if the two directories' regular files, or links, of this name have the same content; else 0. */
int file_contents_equal(int left, int right, const char *name, bool is_link) MUST_CHECK;

/* 1 if overlayfs copied this file of a layer from the host, under whatever name; else 0. */
int file_was_copied_up(int fd) MUST_CHECK;

#define DIGEST_MAX_BYTES ((uint64_t)256 << 20)

/*
 * The digest of the regular file or link that has this `state`. It is unknown for any other type,
 * and for a file that is too large, cannot be read or has changed.
 */
struct digest file_digest(int dir, const char *name, const struct file_state *state);
bool digest_is_known(struct digest digest);

/*
 * A command can leave files that their owner may not read, and directories that it may not write.
 * Changing their modes for a while would not survive a crash. So, unless it has the right already,
 * this process enters a user namespace for good: there the kernel lets the owner past the modes of
 * its own files, and of no others.
 */
int file_override_modes(struct error *err) MUST_CHECK;
