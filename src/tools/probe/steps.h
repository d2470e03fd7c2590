/* The steps that probe.c takes for each probe. */
#pragma once

#include "tools/probe/fixture.h"

/* One call of probes_run. */
struct batch {
    const struct probe_request *request;
    int lifeline; /* ends when nobody waits for the findings any more */
    char directory[PATH_MAX];
    size_t next_side; /* names its directory */
};

/* observer.c: fills in the shared `fixture->outcome`, and waits for all of its processes. */
void observer_run(struct batch *batch, struct fixture *fixture);
bool batch_is_abandoned(const struct batch *batch);

/* verdict.c */
void finding_set(struct finding *finding, enum probe_state state, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Proved only if every confined attempt failed, and every one of the positive control succeeded. */
void finding_judge(struct finding *finding, const struct probe *probe,
                   const struct outcome *confined, const struct outcome *open);

/* user_policy.c: a finding for each deny, then for each read grant. */
size_t user_policy_finding_count(const struct plan *plan);
void user_policy_name(const struct plan *plan, struct finding *findings);
void user_policy_prove(struct batch *batch, struct outcome *outcome, struct finding *findings);
