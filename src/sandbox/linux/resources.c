#include "sandbox/linux/resources.h"

#include "base/io.h"
#include "base/text.h"
#include "sandbox/namespace/namespaces.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>

bool resources_are_bound_by_rlimit(const struct plan *plan)
{
    return !plan_uses_landlock(plan) && plan->identity.uid != 0 && !plan->is_kernel_root;
}

struct cgroup_limits resources_for_cgroup(const struct plan *plan)
{
    const struct limits *limits = &plan->policy->limits;

    return (struct cgroup_limits){
        limits->memory, resources_are_bound_by_rlimit(plan) ? 0 : limits->pids, limits->millicpus};
}

bool resources_cap_by_default(const struct plan *plan)
{
    return resources_are_bound_by_rlimit(plan) ||
           (plan->kernel_has_pid_max && !plan_uses_landlock(plan));
}

int resources_cap_pids(const struct launch *launch, int proc, struct error *err)
{
    const struct plan *plan = launch->plan;
    char cap[16] = "";

    if (!launch_has(launch, LAYER_PROCESS_CAP))
        return 0;
    if (plan->policy->limits.pids || resources_are_bound_by_rlimit(plan) ||
        !plan->kernel_has_pid_max)
        return 0;
    text_append(cap, sizeof(cap), "%d", DEFAULT_PROCESS_CAP);
    if (write_text(proc, "sys/kernel/pid_max", cap) < 0)
        return fail_setup(err, "cannot cap the number of processes");
    return 0;
}

/* A limit of the caller's that is lower already stays. */
static int lower(__rlimit_resource_t resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    return setrlimit(resource,
                     &(struct rlimit){MIN(limit.rlim_cur, most), MIN(limit.rlim_max, most)});
}

/* A cgroup's CPU quota does not bind the real-time policies. */
static int forgo_real_time(void)
{
    int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

    if ((policy == SCHED_FIFO || policy == SCHED_RR) &&
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}) < 0)
        return -1;
    return lower(RLIMIT_RTPRIO, 0);
}

/* Init stays outside, so that it is neither counted nor killed. */
static int join_cgroup(const struct launch *launch, struct error *err)
{
    bool joined = false;

    for (size_t i = 0; i < CGROUP_MAX_FILES; i++) {
        OWNED_FD int door = launch->cgroup_doors[i];
        if (door >= 0 && write_all(door, "0", 1) < 0)
            return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot join the cgroup");
        joined |= door >= 0;
    }
    if (joined && !plan_uses_landlock(launch->plan) && unshare(CLONE_NEWCGROUP) < 0)
        return fail_privileged(err, "cannot create a cgroup namespace");
    return 0;
}

int resources_apply(const struct launch *launch, struct error *err)
{
    const struct limits *limits = &launch->plan->policy->limits;
    /* Init is counted too. */
    rlim_t processes = limits->pids ? limits->pids + 1 : DEFAULT_PROCESS_CAP;
    /* Outside a user namespace it would count all of the user's processes. */
    bool caps = launch_has(launch, LAYER_PROCESS_CAP) && !plan_uses_landlock(launch->plan);

    if ((caps && lower(RLIMIT_NPROC, processes) < 0) ||
        (limits->millicpus && forgo_real_time() < 0) ||
        (limits->file_size && lower(RLIMIT_FSIZE, limits->file_size) < 0))
        return fail_setup(err, "cannot set resource limits");
    return join_cgroup(launch, err);
}
