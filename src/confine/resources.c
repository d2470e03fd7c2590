#include "confine/resources.h"

#include "base/io.h"
#include "base/text.h"
#include "confine/namespaces.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>

/* RLIMIT_NPROC counts a user namespace's processes apart from the rest, but does not bind root. */
static bool is_bound_by_rlimit(const struct plan *plan)
{
    return plan->identity.uid != 0;
}

struct cgroup_limits resources_for_cgroup(const struct plan *plan)
{
    const struct limits *limits = &plan->policy->limits;

    return (struct cgroup_limits){limits->memory, is_bound_by_rlimit(plan) ? 0 : limits->pids,
                                  limits->millicpus};
}

bool resources_cap_by_default(const struct plan *plan)
{
    return is_bound_by_rlimit(plan) || plan->kernel_has_pid_max;
}

int resources_cap_pids(const struct plan *plan, int proc, struct error *err)
{
    char cap[16] = "";

    if (plan->policy->limits.pids || is_bound_by_rlimit(plan) || !plan->kernel_has_pid_max)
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

/* Init stays outside, so that it is neither counted nor killed. */
static int join_cgroup(const struct launch *launch, struct error *err)
{
    bool joined = false;

    for (size_t i = 0; i < CGROUP_MAX_DOORS; i++) {
        OWNED_FD int door = launch->cgroup_doors[i];
        if (door >= 0 && write_all(door, "0", 1) < 0)
            return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot join the cgroup");
        joined |= door >= 0;
    }
    if (joined && unshare(CLONE_NEWCGROUP) < 0)
        return fail_privileged(err, "cannot create a cgroup namespace");
    return 0;
}

int resources_apply(const struct launch *launch, struct error *err)
{
    const struct limits *limits = &launch->plan->policy->limits;

    /* Init is counted too. */
    if (lower(RLIMIT_NPROC, limits->pids ? limits->pids + 1 : DEFAULT_PROCESS_CAP) < 0 ||
        (limits->file_size && lower(RLIMIT_FSIZE, limits->file_size) < 0))
        return fail_setup(err, "cannot set resource limits");
    return join_cgroup(launch, err);
}
