/*
 * Giving an applied file the owner, group, ACL and attributes of the one that it replaces. In the
 * user namespace of file_override_modes no other user or group has a name, so a process that stays
 * outside sets those.
 */
#pragma once

#include "base/child.h"
#include "base/error.h"

/* Call it before file_override_modes, and before the stage is locked. */
int access_start(struct child *child, struct error *err) MUST_CHECK;
void access_stop(struct child *child);

/* `access` is that child's socket. Call them before setting the mode. They set errno on failure. */
int access_copy_all(int access, int from, int to) MUST_CHECK;

/*
 * For a staged file or directory that replaces none: its own ACLs in place of inherited ones.
 * A file that was moved also keeps its group.
 */
int access_copy_new(int access, int from, int to, bool was_moved) MUST_CHECK;
