/* Results: read from what pinfold wrote, or made here in the same shape. */
#pragma once

#include "base/error.h"
#include "frontend/lib/public.h"

/* What pinfold was asked for, and so what it writes. */
enum operation {
    OPERATION_RUN,
    OPERATION_SPAWN,
    OPERATION_TOOL,
    OPERATION_PLAN,
    OPERATION_PROBE
};

/* NULL, with `err` set, unless the file holds all that `operation` should have written. */
struct pinfold_result *result_read(enum operation operation, int fd, struct error *err) MUST_CHECK;

/* These never return NULL. The first is for a failure or, with a NULL `err`, a cancellation. */
struct pinfold_result *result_make(enum operation operation, const struct error *err) MUST_CHECK;
struct pinfold_result *result_out_of_memory(void) MUST_CHECK;
