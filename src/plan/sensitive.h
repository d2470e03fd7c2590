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
