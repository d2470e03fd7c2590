/* The process that becomes the command. The order of the steps in confine() is what matters. */
#include "confine/command.h"

#include "base/handover.h"
#include "base/io.h"
#include "confine/channel.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/privileges.h"
#include "confine/root.h"
#include "confine/seccomp.h"
#include "confine/self_check.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

static int set_hostname(const char *name, struct error *err)
{
    return sethostname(name, strlen(name)) < 0 ? fail_privileged(err, "cannot set the host name")
                                               : 0;
}

/* Init's word means that it has given up its own privileges, and brings its network along. */
static int join_init(const struct policy *policy, int go, struct error *err)
{
    OWNED_FD int network = -1;

    if (handover_receive(go, &network, policy->network.unrestricted ? 0 : 1) < 0)
        return fail_setup(err, "cannot hear from init");
    if (!policy->network.unrestricted && setns(network, CLONE_NEWNET) < 0)
        return fail_privileged(err, "cannot enter the network namespace");
    return 0;
}

/* Init's process group has the number 1, and a signal for group 1 goes to everybody. */
static int lead_group(struct error *err)
{
    return setpgid(0, 0) < 0 ? fail_setup(err, "cannot start a process group") : 0;
}

static int enter_cwd(const char *cwd, struct error *err)
{
    return chdir(cwd) < 0 ? fail_setup(err, "cannot enter the working directory %s", cwd) : 0;
}

static int confine(const struct launch *launch, int go, struct error *err)
{
    const struct plan *plan = launch->plan;
    struct node root;

    if (root_enter(plan, &root, err) < 0 || set_hostname(plan->hostname, err) < 0)
        return -1;
    if (join_init(plan->policy, go, err) < 0 || lead_group(err) < 0)
        return -1;
    if (privileges_drop(err) < 0 || landlock_apply(launch, err) < 0)
        return -1;
    if (seccomp_apply(FILTER_SANDBOX, err) < 0)
        return -1;
    if (!plan->policy->children && seccomp_apply(FILTER_NO_CHILDREN, err) < 0)
        return -1;
    if (self_check(launch, &root, err) < 0)
        return -1;
    return enter_cwd(plan->cwd, err);
}

static void execute(const struct launch *launch, struct error *err)
{
    const char *name = launch->argv[0];

    /* execvp searches the PATH of this environment, and so of the sandbox. */
    environ = (char **)launch->plan->environment.items;
    execvp(name, launch->argv);
    if (errno == ENOENT || errno == ENOTDIR)
        error_set(err, E_COMMAND_NOT_FOUND, "%s: command not found in the sandbox", name);
    else
        error_set_errno(err, E_COMMAND_NOT_EXECUTABLE, "cannot execute %s", name);
}

void command_main(const struct launch *launch, int channel, int go)
{
    struct error err;

    if (confine(launch, go, &err) < 0)
        channel_fail(channel, &err);
    if (channel_send(channel, MESSAGE_STARTING, 0) < 0)
        error_set_errno(&err, E_SETUP_FAILED, "cannot reach the supervisor");
    else
        execute(launch, &err);
    channel_fail(channel, &err);
}
