/*
 * Init's answers to the calls that a filter cannot judge, and that could make a set-id file.
 *
 * - The setgid bit is harmless on a directory. Init looks at the file, and makes the change itself.
 * - openat2 has its mode in memory. Init refuses one with a set-id bit, but the command can close
 *   that memory or change it, so that is not what holds. The kernel is: the new file is empty, and
 *   giving it content clears the setuid bit, and the setgid bit if the group may execute it.
 * - Otherwise the setgid bit stays, and means nothing. Only an ACL could then add the right to
 *   execute and keep the bit, so init sets ACLs too, and none on a set-id file.
 */
#pragma once

#include "base/seccomp_notify.h"
#include "sandbox/linux/reaper.h"

void set_id_guard_answer(const struct reaper *reaper, const struct notification *notification);
