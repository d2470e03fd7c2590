/*
 * Unlike PID 1 of a namespace, the monitor must outlive the supervisor, to end the tree itself. So
 * it has no parent-death signal, blocks every signal, and leaves the caller's session before it
 * makes anything.
 */
#include "sandbox/landlock/monitor.h"

#include "base/privileges.h"
#include "base/process.h"
#include "sandbox/landlock/mediate.h"
#include "sandbox/landlock/private_directory.h"
#include "sandbox/landlock/process_tree.h"
#include "sandbox/landlock/rules.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/reaper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct monitor {
    struct reaper reaper; /* first, so that its callbacks can find the rest */
    bool has_directory;
    struct ptrace_guard guard;
};

static int leave_caller(struct reaper *reaper, struct error *err)
{
    const struct sandbox_spec *spec = &reaper->spec;
    bool leaves_session = spec_has(spec, LAYER_SESSION);
    sigset_t all;

    sigfillset(&all);
    /* Not named pinfold, so that `pkill -KILL pinfold` leaves it to do its work. */
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || (leaves_session && setsid() < 0) ||
        chdir("/") < 0 || prctl(PR_SET_NAME, "sandbox-monitor", 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1UL, 0UL, 0UL, 0UL) < 0)
        return fail_setup(err, "cannot start the monitor");
    reaper->applied |= CONTROL(PROCESS_TREE) | (leaves_session ? CONTROL(SESSION) : 0);
    return descriptors_close_others(spec, FD_LIST(reaper->channel, spec->broker_link), err);
}

/* It acts for the command, so it must have no power that the command lacks. */
static int drop_privileges(struct reaper *reaper, struct error *err)
{
    const struct sandbox_spec *spec = &reaper->spec;
    struct identity id = spec->plan->identity;

    if ((spec->plan->is_other_user || getuid() != id.uid || getgid() != id.gid) &&
        process_become(id) < 0)
        return fail_errno(err, E_USER_REFUSED, "cannot become uid %u", id.uid);
    if (spec_has(spec, LAYER_CAPABILITIES)) {
        if (privileges_shed(0, err) < 0)
            return -1;
        reaper->applied |= CONTROL(CAPABILITIES);
    }
    if (spec_has(spec, LAYER_NO_NEW_PRIVS)) {
        if (privileges_freeze(err) < 0)
            return -1;
        reaper->applied |= CONTROL(NO_NEW_PRIVS);
    }
    return spec_has(spec, LAYER_CONCEALMENT) ? process_conceal(err) : 0;
}

/* Whatever number it is given to signal or to read memory from, it reaches only the sandbox. */
static int scope_self(const struct sandbox_spec *spec, struct error *err)
{
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};

    if (spec->landlock_abi < LANDLOCK_ABI_SCOPES || !spec_has(spec, LAYER_LANDLOCK))
        return 0;
    /* Older kernels take a ruleset that is silent on REFER to forbid it. */
    if (ruleset_open(&ruleset, (struct handled){ACCESS_REFER, 0, SCOPE_SIGNAL},
                     spec->landlock_abi) < 0 ||
        ruleset_allow_path(&ruleset, "/", ACCESS_REFER) < 0 ||
        ruleset_enforce(&ruleset, &(control_set){0}) < 0)
        return fail_setup(err, "cannot apply Landlock to the monitor");
    return 0;
}

/* A job's process that has failed has said why itself. */
static int exchange(struct reaper *reaper, const struct job_process *job,
                    const struct ruleset *ruleset, struct error *err)
{
    SCOPED(fd_list_close) struct fd_list listener = {0};
    struct message step = {MESSAGE_STEP, .applied = ruleset->controls};

    if (channel_send(job->init, step, FD_LIST(ruleset->fd)) < 0 ||
        channel_await(job->init, MESSAGE_STEP, &step, &listener) < 0)
        return errno == EPIPE || errno == ECONNRESET
                   ? 0
                   : fail_setup(err, "cannot hear from the command's process");
    reaper->applied |= step.applied;
    if (listener.count == 0)
        return 0;
    notify_tune(listener.items[0], true);
    return reaper_add_served(reaper, fd_take(&listener.items[0]), reaper->jobs[job->number].pid,
                             err);
}

/* The ruleset is made while the job's process loads its filter. */
static int start_job(struct reaper *reaper, struct job_process *job, struct error *err)
{
    SCOPED(ruleset_close) struct ruleset ruleset = {.fd = -1};
    struct monitor *monitor = (struct monitor *)reaper;

    if (job->request.pty.is_wanted && pty_open_in_dev(&job->request.pty, job->channel, err) < 0)
        return -1;
    pid_t pid = reaper_fork(reaper, job, 0, err);
    if (pid == 0)
        landlock_job_main(job);
    if (pid < 0 ||
        (job->is_first && private_make(reaper->spec.plan, &monitor->has_directory, err) < 0) ||
        rules_make(&ruleset, &reaper->spec, err) < 0 || reaper_close_streams(reaper, err) < 0)
        return -1;
    return exchange(reaper, job, &ruleset, err);
}

static void signal_jobs(const struct reaper *reaper, int number)
{
    for (size_t i = 0; i < COUNT_OF(reaper->jobs); i++)
        if (reaper->jobs[i].pid)
            kill(reaper->jobs[i].pid, number);
}

static void signal_tree(struct reaper *reaper, int number)
{
    if (reaper->spec.plan->settings.children)
        tree_signal(number);
    else
        signal_jobs(reaper, number);
}

static bool serve(struct reaper *reaper, const struct served *served)
{
    struct mediator mediator = {&reaper->spec, served->job, &((struct monitor *)reaper)->guard};

    return (served->ready & POLLIN) && mediate_call(&mediator, served->fd) == 0;
}

/*
 * Without the listeners, no process can leave its group any more; see process_tree.h. What is below
 * a child that is slow to die does not get to run until then.
 */
static void end_tree(struct reaper *reaper)
{
    while (reaper->served_count > 0)
        close(reaper->served[--reaper->served_count].fd);
    signal_jobs(reaper, SIGKILL);
    while (reaper_reap(reaper, WNOHANG)) {
        tree_kill_children();
        if (!tree_await_child())
            signal_tree(reaper, SIGKILL);
    }
}

void monitor_main(const struct sandbox_spec *spec, int channel)
{
    struct monitor monitor = {{*spec, channel, start_job, signal_tree, serve},
                              .guard.shares_numbers = true};
    struct reaper *reaper = &monitor.reaper;
    struct error err;
    struct error later;
    bool failed = leave_caller(reaper, &err) < 0 || drop_privileges(reaper, &err) < 0 ||
                  scope_self(spec, &err) < 0 || reaper_start(reaper, &err) < 0;

    if (!failed)
        reaper_run(reaper);
    if (spec_has(spec, LAYER_SWEEP))
        end_tree(reaper);
    if (!failed)
        reaper_report_empty(reaper);
    if (!failed)
        private_await_release(spec->plan);
    /* If this fails, the supervisor tries, and says why. */
    bool is_clean = !monitor.has_directory || private_remove(spec->plan, &later) == 0;
    if (failed)
        channel_fail(channel, &err);
    _exit(!is_clean);
}
