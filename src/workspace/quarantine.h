/* Moving a path aside, so that no program on the host finds it under the name that it obeys. */
#pragma once

#include "base/macros.h"

#include <limits.h>

/*
 * Renames the clean `path` to NAME.quarantined, or NAME.quarantined-2 and so on, in its directory,
 * and stores the new path. Follows no link, and replaces nothing. Sets errno.
 */
int quarantine_move(const char *path, char moved[PATH_MAX]) MUST_CHECK;

/* The same, even if a command has made the directory read-only. Its mode is put back. */
int quarantine_force(const char *path, char moved[PATH_MAX]) MUST_CHECK;
