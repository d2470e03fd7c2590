/*
 * From what a command touched to a policy for it. The command chose all of the evidence, so only
 * what the host itself confirms is proposed. Nothing here changes the host.
 */
#pragma once

#include "helpers/report.h"
#include "plan/plan.h"
#include "runtime/access_log.h"
#include "workspace/stage/changes.h"

#define LESSON_MAX_GRANTS 1000
#define LESSON_MAX_WISHES 200

struct evidence {
    struct sightings trace;
    struct changes changes;
    const struct ledger *ledger; /* or NULL */
};

/* Something that the command wanted, and that is not proposed. */
struct refused_wish {
    const char *kind; /* as a denial's */
    const char *target;
    const char *reason;
};

struct lesson {
    struct policy policy; /* the user's with what was learned; its arena holds the wishes too */
    struct refused_wish *wishes;
    size_t wish_count;
    size_t wishes_omitted;
};

/* `lesson` starts zeroed, and must be released whatever the outcome. `own` must outlive it. */
int lesson_draw(struct lesson *lesson, const struct policy *own, const struct host *host,
                const struct evidence *evidence, struct error *err) MUST_CHECK;
void lesson_release(struct lesson *lesson);
