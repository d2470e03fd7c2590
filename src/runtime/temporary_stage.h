/* The stage of a dry run, which vanishes however pinfold ends. */
#pragma once

#include "runtime/helper.h"
#include "workspace/stage/store.h"

/* Makes a stage in the first suitable place. Dismissing the cleaner removes it. */
int temporary_stage_open(struct store *store, struct helper *cleaner, const struct plan *plan,
                         struct error *err) MUST_CHECK;
