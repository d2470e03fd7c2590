#include "confine/launch.h"

#include "base/handover.h"
#include "base/io.h"
#include "confine/init.h"
#include "confine/namespaces.h"
#include "confine/privileges.h"

#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

bool launch_has(const struct launch *launch, enum layer layer)
{
    return !launch->trial || !(launch->trial->layers_off & layer);
}

int launch_plan(struct plan *plan, const struct policy *policy, const struct host *host,
                struct error *err)
{
    uint32_t powers;

    if (privileges_pause(&powers, err) < 0)
        return -1;
    int outcome = plan_make(plan, policy, host, err);
    return privileges_resume(powers, err) < 0 ? -1 : outcome;
}

static unsigned long optional_namespaces(const struct launch *launch)
{
    return (launch_has(launch, LAYER_PID_NAMESPACE) ? CLONE_NEWPID : 0UL) |
           (launch_has(launch, LAYER_IPC_NAMESPACE) ? CLONE_NEWIPC : 0UL) |
           (launch_has(launch, LAYER_UTS_NAMESPACE) ? CLONE_NEWUTS : 0UL) |
           (launch_has(launch, LAYER_CGROUP_NAMESPACE) ? CLONE_NEWCGROUP : 0UL);
}

int launch_start(const struct launch *launch, struct sandbox *sandbox, struct error *err)
{
    struct identity caller = {geteuid(), getegid()};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the sandbox");
    OWNED_FD int outer = ends[0];
    OWNED_FD int inner = ends[1];

    sandbox->init = namespaces_clone(optional_namespaces(launch), &sandbox->pidfd, err);
    if (sandbox->init < 0)
        return -1;
    if (sandbox->init == 0) {
        fd_close(&outer);
        init_main(launch, &caller, inner);
    }
    if (launch->trial && handover_send(launch->trial->witness, &sandbox->pidfd, 1) < 0)
        return fail_setup(err, "cannot reach the probe");
    sandbox->channel = fd_take(&outer);
    return 0;
}
