/* The order of the steps in confine() is what matters. The monitor has dropped the privileges. */
#include "sandbox/landlock/job.h"

#include "base/message.h"
#include "sandbox/channel.h"
#include "sandbox/landlock/self_check.h"
#include "sandbox/linux/job_process.h"
#include "sandbox/linux/process.h"
#include "sandbox/linux/resources.h"
#include "sandbox/linux/seccomp.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The monitor must be able to read its memory, as it will the command's. */
static int leave_monitor(const struct launch *launch, struct error *err)
{
    if (setpgid(0, 0) < 0 || prctl(PR_SET_DUMPABLE, 1UL, 0UL, 0UL, 0UL) < 0 ||
        (launch_has(launch, LAYER_SWEEP) &&
         prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) < 0))
        return fail_setup(err, "cannot start a process group");
    return process_reset_signals(err) < 0 ? -1 : pty_take_foreground(&launch->pty, err);
}

static unsigned choose_stages(const struct launch *launch)
{
    const struct network *network = &launch->plan->policy->network;
    unsigned stages = launch_filter(launch) | WITH(FILTER_SHARED_HOST) | WITH(FILTER_IOCTLS) |
                      WITH(FILTER_MEDIATED);

    if (!network->unrestricted)
        stages |= WITH(network_has_egress(network) ? FILTER_PROXY_ONLY : FILTER_NO_INTERNET);
    if (launch->landlock_abi < LANDLOCK_ABI_UNIX_PATHS)
        stages |= WITH(FILTER_NO_UNIX_SOCKETS) | WITH(FILTER_DATAGRAM_PAIRS);
    if (launch->landlock_abi < LANDLOCK_ABI_SCOPES)
        stages |= WITH(FILTER_UNSCOPED_SIGNALS);
    return stages;
}

static int apply_filter(const struct launch *launch, int monitor, struct error *err)
{
    if (!launch_has(launch, LAYER_SECCOMP))
        return shutdown(monitor, SHUT_WR) < 0 ? fail_setup(err, "cannot reach the monitor") : 0;
    OWNED_FD int listener = seccomp_apply_listened(choose_stages(launch), false, err);
    if (listener < 0)
        return -1;
    return handover_send(monitor, &listener, 1) < 0 ? fail_setup(err, "cannot reach the monitor")
                                                    : 0;
}

static int apply_rules(const struct launch *launch, int monitor, struct ruleset *ruleset,
                       struct error *err)
{
    errno = EPIPE;
    if (read(monitor, &(char){0}, 1) != 1)
        return fail_setup(err, "cannot hear from the monitor");
    if (launch_has(launch, LAYER_LANDLOCK) && ruleset_enforce(ruleset) < 0)
        return fail_setup(err, "cannot apply Landlock");
    ruleset_close(ruleset);
    return 0;
}

static int confine(const struct launch *launch, int monitor, struct ruleset *ruleset,
                   struct error *err)
{
    const char *cwd = launch->plan->cwd;

    if (leave_monitor(launch, err) < 0 || execute_await_broker(launch, err) < 0 ||
        resources_apply(launch, err) < 0)
        return -1;
    if (apply_filter(launch, monitor, err) < 0 || apply_rules(launch, monitor, ruleset, err) < 0)
        return -1;
    if (launch_has(launch, LAYER_SELF_CHECK) && check_ward(launch, err) < 0)
        return -1;
    return chdir(cwd) < 0 ? fail_setup(err, "cannot enter the working directory %s", cwd) : 0;
}

void ward_main(const struct launch *launch, int channel, int monitor, struct ruleset *ruleset)
{
    struct error err;

    if (confine(launch, monitor, ruleset, &err) < 0)
        channel_fail(channel, &err);
    execute_command(launch, channel, monitor);
}
