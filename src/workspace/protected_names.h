/* The names of files that the host's programs run or obey. Each table ends with NULL. */
#pragma once

#include "base/path.h"

extern const char *const PROTECTED_ANYWHERE[];
extern const char *const PROTECTED_IN_CONFIG[]; /* in a .config, instead of those */
extern const char *const PROTECTED_IN_GIT[];    /* relative to a git directory */

/*
 * These stay writable, since ordinary work edits them. A change is reported, and a stage holds it
 * back. Each is a relative path, or * and the end of a name.
 */
extern const char *const REPORTED_ANYWHERE[];

/* If `name` is the first component of such a pattern, the rest of it: "", or from the slash. */
const char *reported_pattern_match(const char *pattern, const char *name);

/* Not searched: tools remove these whole, which a protected file in them would prevent. */
extern const char *const GENERATED_DIRECTORIES[];

/* Whether the clean `path`, below the writable `tree`, is or lies in such a file. At any depth. */
bool path_has_protected_name(const char *path, const char *tree, bool is_directory);
