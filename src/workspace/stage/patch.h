/* A stage's changes as a patch for `git apply`, to be run in the workspace. */
#pragma once

#include "workspace/stage/survey.h"

#define PATCH_MAX_FILE_MIB 256

/* Why a patch leaves this change out, or NULL. A directory goes without saying, if it has files. */
const char *patch_omission(const struct survey *survey, const struct item *item);

/* Whether the item is an empty directory in one that a file replaces: git stops at that. */
bool patch_is_blocked_by(const struct survey *survey, size_t index);

int patch_print(const struct survey *survey, FILE *out, struct error *err) MUST_CHECK;
