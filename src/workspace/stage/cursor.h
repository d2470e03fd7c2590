/*
 * Reaching the directories of a tree in turn. A cursor moves from the last one to the next, so a
 * walk costs one step for each directory and one descriptor, however deep the tree is.
 */
#pragma once

#include "base/macros.h"

#include <limits.h>
#include <stddef.h>
#include <sys/types.h>

struct cursor {
    int dir;             /* -1 until it is started */
    char path[PATH_MAX]; /* below the top, with a slash after each name */
    size_t depth;
    dev_t device;
    ino_t inodes[PATH_MAX / 2]; /* of the top, and of each directory in `path` */
};

/* Takes the descriptor `top`, which may be -1. Failures here return -1 and set errno. */
int cursor_start(struct cursor *cursor, int top) MUST_CHECK;

/*
 * Moves to `path`, which is clean and relative, or "." for the top, across no link and no mount.
 * After ESTALE, which says that a directory on the way has been moved, it must be started again.
 */
int cursor_move(struct cursor *cursor, const char *path) MUST_CHECK;
