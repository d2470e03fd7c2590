#include "sandbox/namespace/backend.h"

#include "base/io.h"
#include "base/message.h"
#include "base/privileges.h"
#include "sandbox/channel.h"
#include "sandbox/linux/filters/parts.h"
#include "sandbox/namespace/init.h"
#include "sandbox/namespace/namespaces.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

bool launch_has(const struct launch *launch, enum layer layer)
{
    return !launch->trial || !(launch->trial->layers_off & layer);
}

unsigned launch_filter(const struct launch *launch)
{
    const struct plan *plan = launch->plan;

    /* A filter cannot tell a directory, where the setgid bit is harmless, from a file. */
    return WITH(FILTER_KNOWN_CALLS) | WITH(FILTER_BAD_ARGUMENTS) | WITH(FILTER_SOCKETS) |
           WITH(FILTER_SOCKET_PAIRS) |
           WITH(plan->allows_setgid ? FILTER_SETUID_FILES : FILTER_SETID_FILES) |
           (plan->policy->children ? 0 : WITH(FILTER_NO_CHILDREN)) |
           (plan->policy->ptrace ? 0 : WITH(FILTER_NO_PTRACE)) |
           (plan->policy->trace ? WITH(FILTER_TRACE) : 0);
}

/* Neither call reports failure, except by still giving the old id the second time. */
static int set_file_identity(struct identity identity)
{
    setfsgid(identity.gid);
    setfsuid(identity.uid);
    errno = EPERM;
    return (gid_t)setfsgid((gid_t)-1) == identity.gid && (uid_t)setfsuid((uid_t)-1) == identity.uid
               ? 0
               : -1;
}

/* The change clears the parent-death signal, by which a caller may have tied pinfold to itself. */
static int access_files_as(struct identity identity)
{
    int number = 0;

    if (prctl(PR_GET_PDEATHSIG, &number, 0UL, 0UL, 0UL) < 0)
        return -1;
    if (!number)
        return set_file_identity(identity);
    pid_t parent = getppid();
    if (set_file_identity(identity) < 0 ||
        prctl(PR_SET_PDEATHSIG, (unsigned long)number, 0UL, 0UL, 0UL) < 0)
        return -1;
    return getppid() == parent ? 0 : kill(getpid(), number);
}

/* For another user the groups go for good, and the sandbox inherits the lack of them. */
static int look_as_command(const struct host *host, uint32_t *powers, struct error *err)
{
    if (privileges_pause(powers, err) < 0)
        return -1;
    if (host->is_other_user && (setgroups(0, NULL) < 0 || access_files_as(host->identity) < 0))
        return fail_errno(err, E_USER_REFUSED, "cannot act as uid %u", host->identity.uid);
    return 0;
}

static int look_as_caller(const struct host *host, uint32_t powers, struct error *err)
{
    if (host->is_other_user && access_files_as((struct identity){geteuid(), getegid()}) < 0)
        return fail_setup(err, "cannot act as root again");
    return privileges_resume(powers, err);
}

int launch_lower_to_command(const struct plan *plan, struct error *err)
{
    if (plan->is_other_user && access_files_as(plan->identity) < 0)
        return fail_errno(err, E_USER_REFUSED, "cannot act as uid %u", plan->identity.uid);
    return privileges_shed(err);
}

int launch_plan(struct plan *plan, const struct policy *policy, const struct host *host,
                struct error *err)
{
    uint32_t powers;

    if (look_as_command(host, &powers, err) < 0)
        return -1;
    int outcome = plan_make(plan, policy, host, err);
    return look_as_caller(host, powers, err) < 0 ? -1 : outcome;
}

int launch_find_created(struct plan *plan, const struct host *host, struct strings *created,
                        struct error *err)
{
    uint32_t powers;

    if (look_as_command(host, &powers, err) < 0)
        return -1;
    int outcome = plan_find_created(plan, host, created, err);
    return look_as_caller(host, powers, err) < 0 ? -1 : outcome;
}

bool launch_memo_is_current(const struct host_cache *cache)
{
    struct error ignored;
    uint32_t powers;

    if (look_as_command(cache->real, &powers, &ignored) < 0)
        return false;
    bool is_current = host_cache_is_current(cache);
    return look_as_caller(cache->real, powers, &ignored) == 0 && is_current;
}

int launch_show_trial(const struct launch *launch, const struct sandbox *sandbox, struct error *err)
{
    if (launch->trial && handover_send(launch->trial->witness, &sandbox->pidfd, 1) < 0)
        return fail_setup(err, "cannot reach the probe");
    return 0;
}

/* Init can map only the ids that it has; any other takes root's word from outside. */
static int introduce(const struct launch *launch, const struct sandbox *sandbox, int channel,
                     struct error *err)
{
    if (launch->plan->is_other_user) {
        if (namespaces_map_identity(sandbox->init, launch->plan->identity, err) < 0)
            return -1;
        if (channel_send(channel, MESSAGE_MAPPED, 0) < 0)
            return fail_setup(err, "cannot reach init");
    }
    return launch_show_trial(launch, sandbox, err);
}

int launch_start(const struct launch *launch, struct sandbox *sandbox, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the sandbox");
    OWNED_FD int outer = ends[0];
    OWNED_FD int inner = ends[1];

    sandbox->init = namespaces_clone(launch_has(launch, LAYER_PID_NAMESPACE) ? CLONE_NEWPID : 0,
                                     &sandbox->pidfd, err);
    if (sandbox->init < 0)
        return -1;
    if (sandbox->init == 0) {
        fd_close(&outer);
        init_main(launch, inner);
    }
    if (introduce(launch, sandbox, outer, err) < 0) {
        kill(sandbox->init, SIGKILL);
        waitpid(sandbox->init, NULL, 0);
        fd_close(&sandbox->pidfd);
        return -1;
    }
    sandbox->channel = fd_take(&outer);
    return 0;
}
