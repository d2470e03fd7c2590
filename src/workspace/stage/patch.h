/* A stage's changes as a patch for `git apply`, to be run in the workspace. */
#pragma once

#include "workspace/stage/scan.h"

#define PATCH_MAX_FILE_MIB 256

/* Why a patch leaves this change out, or NULL. A directory goes without saying, if it has files. */
const char *patch_omission(const struct scan *scan, const struct item *item);

/* Whether the item is an empty directory in one that a file replaces: git stops at that. */
bool patch_is_blocked_by(const struct scan *scan, size_t index);

int patch_print(const struct scan *scan, FILE *out, struct error *err) MUST_CHECK;
