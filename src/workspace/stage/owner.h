/*
 * A command can leave files that their owner may not read, and directories that it may not write.
 * Changing their modes for a while would not survive a crash. In a user namespace, the kernel
 * lets the owner past the modes of its own files, and of no others.
 */
#pragma once

#include "base/error.h"

/* For the rest of this process's life. Does nothing for a caller that has the right already. */
int owner_override_modes(struct error *err) MUST_CHECK;
