/* What a run changed on the host or in its stage: finding it, and telling the user. */
#pragma once

#include "runtime/result.h"
#include "runtime/stage.h"

/* Fills in the result's changes, and warns of protected ones. `stage` is NULL for a direct run. */
void changes_collect(struct result *result, struct plan *plan, const struct host *host,
                     struct stage *stage);

/* On stderr: a dry run's changes or, on a terminal, how to go on with a stage. */
void changes_advise(const struct result *result);
