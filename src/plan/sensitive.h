/* Finding the files in writable trees that the host's programs would later run or obey. */
#pragma once

#include "plan/planner.h"

/* How far below the top of each writable grant it looks, and in how many directories in all. */
#define SENSITIVE_DEPTH 2
#define SENSITIVE_MAX_DIRECTORIES 1000

struct sensitive {
    struct strings paths; /* as named, sorted; the last component may be a link */
    bool is_partial;      /* there were too many directories */
};

int sensitive_find(struct planner *planner, struct sensitive *found) MUST_CHECK;
