/* The tracer: a process outside the sandbox that hears the command's calls before the kernel. */
#pragma once

#include "runtime/access_log.h"
#include "sandbox/namespace/backend.h"

struct tracer {
    pid_t pid; /* 0 if the policy needs none */
    struct logbook *logbook;
};

/* Sets `launch->tracer`, for the caller to close once the sandbox has it. */
int tracer_start(struct tracer *tracer, struct launch *launch, struct error *err) MUST_CHECK;

/* Once the tree is gone. Fails if the tracer had died. */
int tracer_finish(struct tracer *tracer, const struct plan *plan, struct arena *arena,
                  struct sightings *sightings, struct error *err) MUST_CHECK;

void tracer_abandon(struct tracer *tracer);
