#include "sandbox/backend.h"

#include "base/text.h"
#include "sandbox/landlock/monitor.h"
#include "sandbox/namespace/diagnose.h"

#include <signal.h>

/* Init is our child and has not been waited for, so its number is still its own. */
static void kill_init(const struct sandbox *sandbox)
{
    kill(sandbox->init, SIGKILL);
}

const struct backend *backend_of(const struct plan *plan)
{
    static const struct backend NAMESPACE = {launch_start, control_shortfall_with_namespaces,
                                             kill_init, NULL};
    static const struct backend LANDLOCK = {monitor_start, control_shortfall_with_landlock,
                                            monitor_force_end, monitor_take_over};

    return plan_uses_landlock(plan) ? &LANDLOCK : &NAMESPACE;
}

int backend_settle(struct policy *policy, struct host *host, struct arena *arena, struct error *err)
{
    bool is_auto = policy->backend == BACKEND_AUTO;

    if (is_auto)
        policy->backend = diagnose_namespaces_are_refused() ? BACKEND_LANDLOCK : BACKEND_NAMESPACE;
    if (policy->backend == BACKEND_NAMESPACE)
        return 0;
    if (monitor_describe_host(host, arena, err) < 0)
        return -1;
    /* With neither, the first one's refusal says more about what to change. */
    if (is_auto && host->landlock_abi == 0)
        policy->backend = BACKEND_NAMESPACE;
    return 0;
}

static bool landlock_takes(struct policy policy, struct host host, bool children)
{
    SCOPED(plan_release) struct plan plan = {0};
    struct error ignored;

    policy.backend = BACKEND_LANDLOCK;
    policy.children = children;
    return monitor_describe_host(&host, &plan.arena, &ignored) == 0 &&
           launch_plan(&plan, &policy, &host, &ignored) == 0;
}

void backend_suggest_other(const struct policy *policy, const struct host *host, struct error *err)
{
    if (err->code != E_BACKEND_UNAVAILABLE || policy->backend != BACKEND_NAMESPACE)
        return;
    bool as_it_is = landlock_takes(*policy, *host, policy->children);
    if (as_it_is || landlock_takes(*policy, *host, false))
        text_append(err->hint, sizeof(err->hint),
                    ". Or use --backend landlock%s, which works here, but leaves the host's paths "
                    "and processes visible and git hooks in the workspace writable",
                    as_it_is ? "" : " --no-children");
}
