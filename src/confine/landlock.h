/*
 * Landlock as a second layer, for three things that mounts cannot stop: connecting to a host
 * socket that lies in a grant, connecting to the host's abstract sockets when its network is
 * shared, and reopening a passed descriptor, through /proc/self/fd, with more access than it has.
 */
#pragma once

#include "confine/launch.h"

/* The first version of the kernel's interface that has each feature. */
enum {
    LANDLOCK_ABI_RENAME = 2, /* before it, any rule forbids moving files between directories */
    LANDLOCK_ABI_TRUNCATE = 3,
    LANDLOCK_ABI_SCOPES = 6,
    LANDLOCK_ABI_UNIX_PATHS = 9,
};

/* The kernel's version; 0 if it has none, or it is switched off; -1 if asking failed. */
int landlock_query_abi(void);

/* Applies what `launch->landlock_abi` has to offer. Call it in the new root. */
int landlock_apply(const struct launch *launch, struct error *err) MUST_CHECK;
