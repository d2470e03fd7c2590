/*
 * PID 1 of the sandbox. When it exits, for whatever reason, the kernel kills every other process in
 * its namespace, so each failure here ends in exiting. It stays even with --as-pid-1, one namespace
 * further out, because a command could not be trusted to hold the lifeline.
 */
#include "sandbox/namespace/init.h"

#include "base/io.h"
#include "base/message.h"
#include "base/privileges.h"
#include "sandbox/channel.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/process.h"
#include "sandbox/linux/reaper.h"
#include "sandbox/linux/seccomp.h"
#include "sandbox/namespace/broker_sockets.h"
#include "sandbox/namespace/job.h"
#include "sandbox/namespace/namespaces.h"
#include "sandbox/namespace/root.h"
#include "sandbox/namespace/teardown.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct init {
    struct keeper keeper;
    int devpts; /* made early for a terminal; else -1 */
    int mounts; /* see teardown.h */
};

/*
 * The parent-death signal works even while init is stopped or starved. It is not retroactive, but
 * the channel has been open since before this process existed.
 */
static int hold_lifeline(int channel, struct error *err)
{
    struct pollfd lifeline = {.fd = channel};

    if (prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) < 0 ||
        poll(&lifeline, 1, 0) != 0)
        return fail_setup(err, "cannot tie the sandbox to its supervisor");
    return 0;
}

/* pivot_root moves a current directory along only if that is the old root. */
static int leave_caller(const struct launch *launch, struct error *err)
{
    if ((launch_has(launch, LAYER_SESSION) && setsid() < 0) || chdir("/") < 0)
        return fail_setup(err, "cannot start a new session");
    return 0;
}

static int map_identity(const struct plan *plan, int channel, struct error *err)
{
    struct message message;

    if (!plan->is_other_user)
        return namespaces_map_identity(0, plan->identity, err);
    if (poll(&(struct pollfd){channel, POLLIN, 0}, 1, -1) < 0 ||
        channel_receive(channel, &message) <= 0 || message.type != MESSAGE_MAPPED)
        return fail_setup(err, "cannot become %s", plan->policy->user);
    return 0;
}

/*
 * The caller's real ids go too, since execve under no_new_privs can make them the effective ones.
 * No id that is given up is mapped, so the kernel sees no reason to take the capabilities.
 */
static int take_identity(const struct plan *plan, int channel, struct error *err)
{
    struct identity id = plan->identity;

    if (map_identity(plan, channel, err) < 0)
        return -1;
    if (setresgid(id.gid, id.gid, id.gid) < 0 || setresuid(id.uid, id.uid, id.uid) < 0)
        return fail_setup(err, "cannot become uid %u", id.uid);
    return 0;
}

/* A change of identity clears the parent-death signal, and a concealed process cannot map ids. */
static int prepare(const struct launch *launch, int channel, struct error *err)
{
    if (descriptors_arrange(launch, channel, err) < 0 ||
        take_identity(launch->plan, channel, err) < 0 || hold_lifeline(channel, err) < 0)
        return -1;
    if (leave_caller(launch, err) < 0 || process_reset_signals(err) < 0)
        return -1;
    return launch_has(launch, LAYER_CONCEALMENT) ? process_conceal(launch->own_argv, err) : 0;
}

static int open_terminal(const struct launch *launch, struct init *init, struct error *err)
{
    if (launch->pty.socket < 0)
        return 0;
    if ((init->devpts = pty_new_mount()) < 0)
        return fail_privileged(err, "cannot mount /dev/pts");
    init->keeper.reports_stops = true;
    return pty_open(&launch->pty, init->devpts, err);
}

/* Returns a socket to the new process. */
static int start_command(const struct launch *launch, struct init *init, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the command's process");
    init->keeper.command = namespaces_fork(launch->plan->policy->as_pid_1, err);
    if (init->keeper.command < 0)
        return -1;
    if (init->keeper.command == 0) {
        close(ends[0]);
        fd_close(&init->devpts);
        command_main(launch, init->keeper.channel, ends[1]);
    }
    if (process_move_aside(init->keeper.command, err) < 0)
        return -1;
    /* Holding a stream open would keep the end of file from whoever reads it. */
    if (fd_close_others(
            (int[]){init->keeper.channel, init->keeper.served, init->devpts, ends[0], SANITIZER_FD},
            5) < 0)
        return fail_setup(err, "cannot close descriptors");
    return ends[0];
}

/* Were init to stay in the host's, /proc/1/net would show that to the command. */
static int join_network(int command, struct error *err)
{
    OWNED_FD int network = -1;

    if (handover_receive(command, &network, 1) < 0 || setns(network, CLONE_NEWNET) < 0)
        return fail_setup(err, "cannot enter the network namespace");
    return 0;
}

static int tell(int command, const struct node *root, struct error *err)
{
    return send(command, root, sizeof(*root), MSG_NOSIGNAL) < 0
               ? fail_setup(err, "cannot reach the command's process")
               : 0;
}

/* The command's process is told twice: when it is in the new root, and when it may go. */
static int build(const struct launch *launch, struct init *init, struct error *err)
{
    int command = open_terminal(launch, init, err) < 0 ? -1 : start_command(launch, init, err);
    struct node root = {0};

    if (command < 0 || keeper_prepare(&init->keeper, &launch->plan->policy->limits, err) < 0)
        return -1;
    if (teardown_prepare(launch, &init->mounts, err) < 0)
        return -1;
    if (root_enter(launch, (struct root_parts){command, init->devpts}, &root, err) < 0 ||
        tell(command, &root, err) < 0 || root_detach_old(launch, err) < 0)
        return -1;
    if (!launch->plan->policy->network.unrestricted && join_network(command, err) < 0)
        return -1;
    if (privileges_drop(err) < 0 || privileges_freeze(err) < 0 ||
        seccomp_apply(WITH(FILTER_INIT), err) < 0)
        return -1;
    return tell(command, &root, err);
}

/* From PID 1 of a namespace, -1 means that namespace; from anywhere else, all the user has. */
static void signal_tree(struct keeper *keeper, int number)
{
    (void)keeper;
    if (getpid() != 1 || (kill(-1, number) < 0 && errno != ESRCH))
        _exit(125);
}

static bool serve_broker(struct keeper *keeper, short events)
{
    (void)events;
    return plumbing_serve(keeper->served) > 0;
}

void init_main(const struct launch *launch, int channel)
{
    struct init init = {
        {channel, signal_tree, serve_broker, .served = launch->broker_link}, -1, -1};
    struct error err;

    if (prepare(launch, channel, &err) < 0 || build(launch, &init, &err) < 0)
        channel_fail(channel, &err);
    keeper_watch(&init.keeper);
    signal_tree(&init.keeper, SIGKILL);
    keeper_reap(&init.keeper, 0);
    /* With no child left, PID 1 is alone. The kernel's teardown need not hold up the result. */
    if (errno == ECHILD && channel_send_empty(channel, init.keeper.usage) == 0)
        close(channel);
    teardown_defer(init.mounts);
    _exit(0);
}
