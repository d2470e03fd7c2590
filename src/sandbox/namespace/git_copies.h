/* Init's part in the private copies of git's configuration; see plan/git_copies.c. */
#pragma once

#include "sandbox/namespace/sources.h"

/* An unattached mount of a link to `entry->link`, which is made in `root`. Sets errno. */
int git_copy_mount_link(int root, size_t number, const struct entry *entry) MUST_CHECK;

/* Fills the copies in the new `root`, and sends the supervisor what it needs to merge each. */
int git_copies_make(struct sources *sources, int root, int supervisor) MUST_CHECK;
