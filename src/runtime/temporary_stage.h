/* The stage of a dry run, which vanishes however pinfold ends. */
#pragma once

#include "plan/plan.h"
#include "workspace/stage/store.h"

/* A process that removes the stage once its socket is at an end. */
struct cleaner {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* Makes a stage in the first suitable place. Call cleaner_finish whatever the outcome. */
int temporary_stage_open(struct store *store, struct cleaner *cleaner, const struct plan *plan,
                         struct error *err) MUST_CHECK;

/* Returns once the stage is gone. */
void cleaner_finish(struct cleaner *cleaner);
