/* The process that becomes the command. The order of the steps in confine() is what matters. */
#include "sandbox/namespace/job.h"

#include "base/io.h"
#include "base/message.h"
#include "base/privileges.h"
#include "sandbox/channel.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/job_process.h"
#include "sandbox/linux/resources.h"
#include "sandbox/linux/seccomp.h"
#include "sandbox/linux/self_check.h"
#include "sandbox/namespace/broker_sockets.h"
#include "sandbox/namespace/namespaces.h"
#include "sandbox/namespace/proc.h"
#include "sandbox/namespace/second_layer.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int set_hostname(const char *name, struct error *err)
{
    return sethostname(name, strlen(name)) < 0 ? fail_privileged(err, "cannot set the host name")
                                               : 0;
}

/* A /proc shows the PID namespace of whoever makes it, and with --as-pid-1 that is not init's. */
static int send_proc(const struct launch *launch, int init, struct error *err)
{
    OWNED_FD int proc = proc_new(err);

    if (proc < 0 || resources_cap_pids(launch, proc, err) < 0)
        return -1;
    return handover_send(init, &proc, 1) < 0 ? fail_setup(err, "cannot reach init") : 0;
}

static int send_network(int init, struct error *err)
{
    OWNED_FD int network = namespaces_make_network(err);

    if (network < 0)
        return -1;
    return handover_send(init, &network, 1) < 0 ? fail_setup(err, "cannot reach init") : 0;
}

static int supply_broker(const struct launch *launch, struct error *err)
{
    if (network_has_egress(&launch->plan->policy->network) && plumbing_route_all(err) < 0)
        return -1;
    return execute_await_broker(launch, err);
}

static int await_init(int init, struct node *root, struct error *err)
{
    errno = EPIPE;
    if (read(init, root, sizeof(*root)) != sizeof(*root))
        return fail_setup(err, "cannot hear from init");
    return 0;
}

/* Init's process group has the number 1, and a signal for group 1 goes to everybody. */
static int lead_group(struct error *err)
{
    return setpgid(0, 0) < 0 ? fail_setup(err, "cannot start a process group") : 0;
}

static int apply_filter(const struct launch *launch, struct error *err)
{
    if (!launch->plan->policy->trace)
        return seccomp_apply(launch_filter(launch), err);
    OWNED_FD int listener = seccomp_apply_listened(launch_filter(launch), true, err);
    if (listener < 0)
        return -1;
    return handover_send(launch->tracer, &listener, 1) < 0
               ? fail_setup(err, "cannot reach the tracer")
               : 0;
}

/* The tracer records from when this socket ends, and must be able to read the path for execve. */
static int begin_trace(const struct launch *launch, struct error *err)
{
    if (launch->tracer >= 0 &&
        (prctl(PR_SET_DUMPABLE, 1UL, 0UL, 0UL, 0UL) < 0 ||
         shutdown(launch->tracer, SHUT_RDWR) < 0 || close(launch->tracer) < 0))
        return fail_setup(err, "cannot start the trace");
    return 0;
}

static int enter_cwd(const char *cwd, struct error *err)
{
    return chdir(cwd) < 0 ? fail_setup(err, "cannot enter the working directory %s", cwd) : 0;
}

/* Init has more to do, so this process makes the namespaces that the root does not need. */
static int enter_namespaces(const struct launch *launch, int init, struct error *err)
{
    int flags = (launch_has(launch, LAYER_IPC_NAMESPACE) ? CLONE_NEWIPC : 0) |
                (launch_has(launch, LAYER_UTS_NAMESPACE) ? CLONE_NEWUTS : 0) |
                (launch_has(launch, LAYER_CGROUP_NAMESPACE) ? CLONE_NEWCGROUP : 0);

    if (launch_has(launch, LAYER_PID_NAMESPACE) && send_proc(launch, init, err) < 0)
        return -1;
    if (unshare(flags) < 0)
        return fail_privileged(err, "cannot create namespaces");
    if (!launch->plan->policy->network.unrestricted && send_network(init, err) < 0)
        return -1;
    return flags & CLONE_NEWUTS ? set_hostname(launch->plan->hostname, err) : 0;
}

/* While init builds the root. */
static int give_up_powers(const struct launch *launch, int init, struct error *err)
{
    if (enter_namespaces(launch, init, err) < 0 || supply_broker(launch, err) < 0 ||
        lead_group(err) < 0)
        return -1;
    if (pty_take_foreground(&launch->pty, err) < 0 || resources_apply(launch, err) < 0)
        return -1;
    if (launch_has(launch, LAYER_CAPABILITIES) && privileges_drop(err) < 0)
        return -1;
    if (launch_has(launch, LAYER_NO_NEW_PRIVS) && privileges_freeze(err) < 0)
        return -1;
    if (launch_has(launch, LAYER_SECCOMP) && apply_filter(launch, err) < 0)
        return -1;
    return launch_has(launch, LAYER_SELF_CHECK) ? self_check_process(launch->plan, err) : 0;
}

/* In the new root, while init detaches the old one and gives up its own powers. */
static int settle_in(const struct launch *launch, struct error *err)
{
    if (descriptors_replace_devices(launch->plan->policy, err) < 0)
        return -1;
    if (launch_has(launch, LAYER_LANDLOCK) && landlock_apply(launch, err) < 0)
        return -1;
    return launch_has(launch, LAYER_SELF_CHECK) ? self_check_entries(launch->plan, err) : 0;
}

static int confine(const struct launch *launch, int init, struct error *err)
{
    struct node root;

    if (give_up_powers(launch, init, err) < 0 || await_init(init, &root, err) < 0 ||
        settle_in(launch, err) < 0 || await_init(init, &root, err) < 0)
        return -1;
    if (launch_has(launch, LAYER_SELF_CHECK) && self_check_root(&root, err) < 0)
        return -1;
    return enter_cwd(launch->plan->cwd, err) < 0 ? -1 : begin_trace(launch, err);
}

void command_main(const struct launch *launch, int channel, int init)
{
    struct error err;

    if (confine(launch, init, &err) < 0)
        channel_fail(channel, &err);
    execute_command(launch, channel, init);
}
