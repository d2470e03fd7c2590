/*
 * The surveys before and after a run. Each is taken in a child process, so that the supervisor
 * stays in the caller's user namespace (owner.h).
 */
#pragma once

#include "workspace/stage/changes.h"
#include "workspace/stage/store.h"

/* Records what a killed run may have left, and that another run begins `now`. */
int census_before_run(struct store *store, uint64_t now, struct error *err) MUST_CHECK;

/* Records what the run took, and lists all the stage's changes in `arena`. */
int census_after_run(struct store *store, struct arena *arena, struct changes *changes,
                     struct error *err) MUST_CHECK;
