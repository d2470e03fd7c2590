/* Running one side of a probe in a process of its own, so that a crash or a hang ends only that. */
#pragma once

#include "tools/probe/fixture.h"

struct site {
    const struct probe_request *request;
    int lifeline; /* ends when nobody waits for the findings any more */
    char directory[PATH_MAX];
    size_t next_side; /* names its directory */
};

/* Fills in `fixture->tally`, which is shared memory, and returns when all of the side is gone. */
void side_run(struct site *site, struct fixture *fixture);

bool site_is_abandoned(const struct site *site);
