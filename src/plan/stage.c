/* Where the stage is. `pinfold apply` obeys what it holds, so no command may get to write there. */
#include "plan/planner.h"

int plan_stage(struct planner *planner)
{
    const struct policy *policy = planner->policy;
    struct resolution found;
    const char *named;

    if (policy_is_staged(policy) && planner->host->is_other_user)
        return fail(planner->err, E_STAGE_UNSUPPORTED,
                    "a stage belongs to one user, so it cannot be combined with --user");
    if (!policy->stage.text)
        return 0;
    if (planner_find(planner, &policy->stage, &named, &found) < 0 ||
        planner_refuse_escape(planner, named, &found, found.wanted) < 0)
        return -1;
    if (found.cause && !resolution_is_missing(&found))
        return planner_fail_lookup(planner, "the stage", named, &found);
    planner->plan->stage = found.wanted;
    for (size_t i = 0; i < planner->grant_count; i++) {
        const struct grant *grant = &planner->grants[i];
        const char *path = grant->found.path;
        if (!path_within(path, found.wanted) &&
            !(grant->writable && path_within(found.wanted, path)))
            continue;
        error_set(planner->err, E_STAGE_INVALID, "the stage %s and %s (%s) overlap", found.wanted,
                  path, grant->reason);
        return fail_hint(planner->err, "put the stage outside the grants, as in --stage ../stage");
    }
    return 0;
}
