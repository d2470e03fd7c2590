/* Looking at files in a layer or on the host, through no link. Failures return -1 and set errno. */
#pragma once

#include "workspace/stage/manifest.h"

#include <sys/types.h>

/* Opens `path` below `top`, across no link and no mount. A FIFO does not make it wait. */
int file_open(int top, const char *path, int flags) MUST_CHECK;

/* Zeroes the mark if `dir` is negative or has no such name. `born` may be NULL. */
int file_mark(int dir, const char *name, struct mark *mark, uint64_t *born) MUST_CHECK;

/* Whether the host's file is still the one that was marked. */
bool mark_holds(const struct mark *then, const struct mark *now);

/* The mode that a staged file gets on the host. */
mode_t mark_safe_mode(const struct mark *staged);

/* "file", "directory", "symlink", "fifo", "socket" or "device". */
const char *file_type_name(mode_t mode);

/* Reads a link's target as a string. */
int file_read_link(int dir, const char *name, char target[PATH_MAX]) MUST_CHECK;

/* 1 if the two directories' regular files, or links, of this name have the same content; else 0. */
int file_contents_equal(int left, int right, const char *name, bool is_link) MUST_CHECK;
