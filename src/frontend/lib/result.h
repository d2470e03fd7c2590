/* Results: read from what pinfold wrote, or made here in the same shape. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "frontend/lib/public.h"

/* What pinfold was asked for, and so what it writes. */
enum operation {
    OPERATION_RUN,
    OPERATION_SPAWN,
    OPERATION_TOOL,
    OPERATION_PLAN,
    OPERATION_PROBE,
    OPERATION_STAGE,
    OPERATION_SESSION
};

/* NULL, with `err` set, unless the file holds all that `operation` should have written. */
struct pinfold_result *result_read(enum operation operation, int fd, struct error *err) MUST_CHECK;

/* These never return NULL. The first is for a failure or, with a NULL `err`, a cancellation. */
struct pinfold_result *result_make(enum operation operation, const struct error *err) MUST_CHECK;
struct pinfold_result *result_out_of_memory(void) MUST_CHECK;

/* From a session's line. Streams that are not empty take the place of its own. */
struct pinfold_result *result_of_line(const json_t *line, struct span output,
                                      struct span errors) MUST_CHECK;
