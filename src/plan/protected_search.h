/* Finding the files in writable trees that the host's programs would later run or obey. */
#pragma once

#include "plan/planner.h"

/* How far below the top of each writable grant it looks, and in how many directories, and git's. */
#define SENSITIVE_DEPTH 2
#define SENSITIVE_MAX_DIRECTORIES 1000

struct sensitive {
    struct strings paths;   /* as named, sorted; the last component may be a link */
    bool is_partial;        /* there was too much, or something could not be read */
    const char *unlistable; /* a writable grant that could not be listed, or NULL */
};

int sensitive_find(struct planner *planner, struct sensitive *found) MUST_CHECK;

/* Whether the clean `path`, below the writable `tree`, is or lies in such a file. At any depth. */
bool sensitive_by_name(const char *path, const char *tree, bool is_directory);

/* The same for a path that is relative to a git directory. */
bool sensitive_in_git(const char *path);
