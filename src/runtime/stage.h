/* A stage's part in a run. */
#pragma once

#include "sandbox/spec.h"
#include "workspace/stage/changes.h"

struct stage;

/*
 * Opens and locks the plan's stage, making it if need be; for a dry run, a temporary one. Gives
 * each of `plan->watch.writable` but the home an overlay.
 */
struct stage *stage_begin_run(const struct plan *plan, struct overlays *overlays,
                              struct error *err) MUST_CHECK;

/* Once the tree is gone: records the run, and lists all that the stage holds, in `arena`. */
int stage_end_run(struct stage *stage, struct arena *arena, struct changes *changes,
                  struct error *err) MUST_CHECK;

/* Unlocks it, or removes a temporary one. Takes a pointer to NULL too. */
void stage_close(struct stage **stage);
