/*
 * Unlike init, the monitor must outlive the supervisor, to end the tree itself. So it has no
 * parent-death signal, blocks every signal, and leaves the caller's session before it makes
 * anything.
 */
#include "sandbox/landlock/monitor.h"

#include "base/message.h"
#include "base/privileges.h"
#include "sandbox/channel.h"
#include "sandbox/landlock/job.h"
#include "sandbox/landlock/mediate.h"
#include "sandbox/landlock/private_directory.h"
#include "sandbox/landlock/process_tree.h"
#include "sandbox/landlock/rules.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/process.h"
#include "sandbox/linux/reaper.h"
#include "sandbox/linux/ruleset.h"
#include "sandbox/namespace/namespaces.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct monitor {
    struct keeper keeper; /* first, so that its callbacks can find the rest */
    struct desk desk;
    int ward; /* a socket; if it closed at a failure, the ward would report that as the cause */
    bool has_directory;
};

static int leave_caller(const struct launch *launch, int channel, struct error *err)
{
    sigset_t all;

    sigfillset(&all);
    /* Not named pinfold, so that `pkill -KILL pinfold` leaves it to do its work. */
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 ||
        (launch_has(launch, LAYER_SESSION) && setsid() < 0) || chdir("/") < 0 ||
        prctl(PR_SET_NAME, "warden", 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1UL, 0UL, 0UL, 0UL) < 0)
        return fail_setup(err, "cannot start the monitor");
    return descriptors_arrange(launch, channel, err);
}

/* It acts for the command, so it must have no power that the command lacks. */
static int lower_self(const struct launch *launch, struct error *err)
{
    struct identity id = launch->plan->identity;

    /* Any process may make its real ids the effective ones, and execve may do so unasked. */
    if ((launch->plan->is_other_user || getuid() != id.uid || getgid() != id.gid) &&
        (setresgid(id.gid, id.gid, id.gid) < 0 || setresuid(id.uid, id.uid, id.uid) < 0))
        return fail_errno(err, E_USER_REFUSED, "cannot become uid %u", id.uid);
    if (launch_has(launch, LAYER_CAPABILITIES) && privileges_shed(err) < 0)
        return -1;
    if (launch_has(launch, LAYER_NO_NEW_PRIVS) && privileges_freeze(err) < 0)
        return -1;
    return launch_has(launch, LAYER_CONCEALMENT) ? process_conceal(launch->own_argv, err) : 0;
}

/* Whatever number it is given to signal or to read memory from, it reaches only the sandbox. */
static int scope_self(const struct launch *launch, struct error *err)
{
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};

    if (launch->landlock_abi < LANDLOCK_ABI_SCOPES || !launch_has(launch, LAYER_LANDLOCK))
        return 0;
    /* Older kernels take a ruleset that is silent on REFER to forbid it. */
    if (ruleset_open(&ruleset, (struct handled){ACCESS_REFER, 0, SCOPE_SIGNAL},
                     launch->landlock_abi) < 0 ||
        ruleset_allow_path(&ruleset, "/", ACCESS_REFER) < 0 || ruleset_enforce(&ruleset) < 0)
        return fail_setup(err, "cannot apply Landlock to the monitor");
    return 0;
}

/* Returns a socket to it. */
static int start_ward(const struct launch *launch, struct monitor *monitor, struct ruleset *ruleset,
                      struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the command's process");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_setup(err, "cannot create the command's process");
    if (pid == 0) {
        fd_close(&ours);
        ward_main(launch, monitor->keeper.channel, theirs, ruleset);
    }
    monitor->keeper.command = monitor->desk.command = pid;
    return process_move_aside(pid, err) < 0 ? -1 : fd_take(&ours);
}

/* A ward that has failed has said why itself. */
static int meet_ward(struct keeper *keeper, int ward, struct error *err)
{
    if (send(ward, "", 1, MSG_NOSIGNAL) == 1 && handover_receive(ward, &keeper->served, 1) == 0)
        notify_tune(keeper->served, true);
    else if (errno != EPIPE && errno != ECONNRESET)
        return fail_setup(err, "cannot hear from the command's process");
    return 0;
}

static int furnish(const struct launch *launch, struct monitor *monitor, struct error *err)
{
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};

    if (rules_open(&ruleset, launch, err) < 0 ||
        (monitor->ward = start_ward(launch, monitor, &ruleset, err)) < 0 ||
        private_make(launch->plan, &monitor->has_directory, err) < 0)
        return -1;
    return rules_fill(&ruleset, launch->plan, err);
}

static int build(const struct launch *launch, struct monitor *monitor, struct error *err)
{
    struct keeper *keeper = &monitor->keeper;

    if (leave_caller(launch, keeper->channel, err) < 0 || lower_self(launch, err) < 0 ||
        scope_self(launch, err) < 0)
        return -1;
    keeper->reports_stops = launch->pty.socket >= 0;
    if (launch->pty.socket >= 0 && pty_open_on_host(&launch->pty, err) < 0)
        return -1;
    if (furnish(launch, monitor, err) < 0)
        return -1;
    if (fd_close_others((int[]){keeper->channel, launch->broker_link, monitor->ward, SANITIZER_FD},
                        4) < 0)
        return fail_setup(err, "cannot close descriptors");
    if (keeper_prepare(keeper, &launch->plan->policy->limits, err) < 0)
        return -1;
    return meet_ward(keeper, monitor->ward, err);
}

static void signal_tree(struct keeper *keeper, int number)
{
    const struct monitor *monitor = (const struct monitor *)keeper;

    if (monitor->desk.launch->plan->policy->children)
        tree_signal(number);
    else if (keeper->command)
        kill(keeper->command, number);
}

static bool serve(struct keeper *keeper, short events)
{
    const struct monitor *monitor = (const struct monitor *)keeper;

    return (events & POLLIN) && desk_serve(&monitor->desk, keeper->served) == 0;
}

/*
 * Without the listener, no process can leave its group any more; see tree.h. What is below a child
 * that is slow to die does not get to run until then.
 */
static void end_tree(struct keeper *keeper)
{
    fd_close(&keeper->served);
    if (keeper->command)
        kill(keeper->command, SIGKILL);
    while (keeper_reap(keeper, WNOHANG)) {
        tree_kill_children();
        if (!tree_await_child())
            signal_tree(keeper, SIGKILL);
    }
}

static _Noreturn void monitor_main(const struct launch *launch, int channel)
{
    struct monitor monitor = {{channel, signal_tree, serve, .served = -1},
                              .desk = {.launch = launch}};
    struct error err;
    struct error later;
    bool failed = build(launch, &monitor, &err) < 0;

    if (!failed)
        keeper_watch(&monitor.keeper);
    if (launch_has(launch, LAYER_SWEEP))
        end_tree(&monitor.keeper);
    /* The result need not wait for the removal. If that fails, the supervisor tries, and says why.
     */
    if (!failed && channel_send_empty(channel, monitor.keeper.usage) == 0)
        close(channel);
    bool is_clean = !monitor.has_directory || private_remove(launch->plan, &later) == 0;
    if (failed)
        channel_fail(channel, &err);
    _exit(!is_clean);
}

int monitor_describe_host(struct host *host, struct arena *arena, struct error *err)
{
    if ((host->landlock_abi = landlock_query_abi()) < 0)
        return fail_setup(err, "cannot ask for Landlock's version");
    host->lists_children = tree_can_list();
    return private_choose(host, arena, err);
}

/* With children of its caller's, the supervisor could not tell their orphans from the sandbox's. */
static bool adopt_orphans(const struct launch *launch)
{
    return launch_has(launch, LAYER_SWEEP) &&
           tree_count_children() == (launch->broker_link >= 0 ? 1 : 0) &&
           prctl(PR_SET_CHILD_SUBREAPER, 1UL, 0UL, 0UL, 0UL) == 0;
}

int monitor_start(const struct launch *launch, struct sandbox *sandbox, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the sandbox");
    OWNED_FD int outer = ends[0];
    OWNED_FD int inner = ends[1];

    sandbox->is_adoptable = adopt_orphans(launch);
    sandbox->init = namespaces_clone_plain(&sandbox->pidfd);
    if (sandbox->init < 0)
        return fail_setup(err, "cannot start the monitor");
    if (sandbox->init == 0) {
        fd_close(&outer);
        monitor_main(launch, inner);
    }
    if (launch_show_trial(launch, sandbox, err) < 0) {
        fd_close(&outer);
        waitpid(sandbox->init, NULL, 0);
        fd_close(&sandbox->pidfd);
        return -1;
    }
    sandbox->channel = fd_take(&outer);
    return 0;
}

void monitor_force_end(const struct sandbox *sandbox)
{
    shutdown(sandbox->channel, SHUT_WR);
    kill(sandbox->init, sandbox->is_adoptable ? SIGKILL : SIGCONT);
}

int monitor_take_over(const struct launch *launch, const struct sandbox *sandbox, pid_t broker,
                      struct error *err)
{
    bool is_gone = !sandbox->is_adoptable || tree_end_adopted(broker, GIVE_UP_MS);
    int outcome = launch_has(launch, LAYER_SWEEP) ? private_remove(launch->plan, err) : 0;

    return is_gone ? outcome : fail_to_end(err);
}
