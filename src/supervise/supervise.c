#include "supervise/supervise.h"

#include "base/io.h"
#include "base/units.h"
#include "confine/channel.h"
#include "confine/diagnose.h"
#include "confine/landlock.h"
#include "confine/resources.h"
#include "egress/egress.h"
#include "supervise/signals.h"
#include "supervise/streams.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* How long init gets to kill and reap the tree, and a reader to take the last output. */
#define LAST_CHANCE_MS 250
#define NEVER HUGE_VAL

struct run {
    const struct launch *launch;
    struct result *result;
    struct sandbox sandbox;
    struct egress egress;
    struct cgroup *cgroup; /* or NULL */
    struct streams streams;
    int signals;

    /* Each step of ending a run is due at a time, and is taken once. */
    double timeout_at;
    double kill_at;
    double force_at;
    bool ended_by_us; /* result->status says why */
    bool in_a_hurry;  /* timed out or cancelled: a stalled reader is not waited for */
    bool out_of_patience;
    const char *limit;

    bool started;
    bool exited;
    bool timed_out_inside;
    int wait_status; /* the command's if it `exited`, else init's */
    bool tree_is_gone;
    bool broker_is_busy;
};

static void hear_sandbox(struct run *run)
{
    struct message message;

    while (channel_receive(run->sandbox.channel, &message) > 0) {
        if (message.type == MESSAGE_STARTING) {
            run->started = true;
        } else if (message.type == MESSAGE_TIMED_OUT) {
            run->timed_out_inside = true;
        } else if (message.type == MESSAGE_EXITED) {
            run->exited = true;
            run->wait_status = message.value;
        } else if (message.type == MESSAGE_FAILED && run->result->error.code == E_NONE) {
            run->result->error = message.error;
        }
    }
}

/* Init is our child and has not been waited for, so its number is still its own. */
static void force_end(struct run *run)
{
    if (!run->tree_is_gone)
        kill(run->sandbox.init, SIGKILL);
}

static void tell_init(struct run *run, enum message_type order)
{
    if (!run->tree_is_gone && channel_send(run->sandbox.channel, order, 0) < 0)
        force_end(run);
}

static void end_run(struct run *run, enum status why, bool with_grace)
{
    double grace = with_grace ? (double)run->launch->plan->policy->limits.grace_ms : 0;

    if (!run->ended_by_us && with_grace)
        tell_init(run, MESSAGE_TERMINATE);
    /* The first cause stands, except that a cancelled run is always reported as one. */
    if (!run->ended_by_us || why == STATUS_CANCELLED)
        run->result->status = why;
    run->ended_by_us = true;
    run->in_a_hurry |= why != STATUS_LIMIT;
    run->kill_at = MIN(run->kill_at, clock_ms() + grace);
}

static void meet_limit(struct run *run, const char *limit)
{
    if (run->ended_by_us)
        return;
    run->limit = limit;
    end_run(run, STATUS_LIMIT, false);
}

/* A second signal skips the grace time. */
static void cancel(struct run *run, int number)
{
    bool is_first = run->result->status != STATUS_CANCELLED;

    if (is_first)
        run->result->signal = number;
    end_run(run, STATUS_CANCELLED, is_first);
}

/* The tree has a session of its own, so the terminal's Ctrl-Z reaches only us. */
static void suspend(struct run *run)
{
    tell_init(run, MESSAGE_SUSPEND);
    signals_stop_self();
    tell_init(run, MESSAGE_RESUME);
}

static void take_signals(struct run *run)
{
    for (int number; (number = signals_take(run->signals));) {
        if (number == SIGTSTP)
            suspend(run);
        else
            cancel(run, number);
    }
}

static bool all_is_delivered(const struct run *run)
{
    return streams_are_done(&run->streams) && !run->broker_is_busy;
}

static void take_due_steps(struct run *run)
{
    double now = clock_ms();

    if (now >= run->timeout_at) {
        run->timeout_at = NEVER;
        hear_sandbox(run);
        /* A command that ended in time has not timed out, unless its output is held up. */
        if (!run->exited || !all_is_delivered(run))
            end_run(run, STATUS_TIMEOUT, true);
    }
    if (now >= run->kill_at) {
        run->kill_at = NEVER;
        run->force_at = MIN(run->force_at, now + LAST_CHANCE_MS);
        tell_init(run, MESSAGE_KILL);
    }
    if (now >= run->force_at) {
        run->force_at = NEVER;
        run->out_of_patience = run->in_a_hurry;
        force_end(run);
    }
}

static int time_to_next_step(const struct run *run)
{
    double left = MIN(run->timeout_at, MIN(run->kill_at, run->force_at)) - clock_ms();

    return left <= 0 ? 0 : (int)MIN(left + 1, 3600e3);
}

static double to_ms(struct timeval time)
{
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

/* The kernel lets PID 1 be waited for only when its namespace is empty. */
static void reap_init(struct run *run)
{
    struct rusage usage = {0};
    int status = 0;

    while (wait4(run->sandbox.init, &status, 0, &usage) < 0 && errno == EINTR)
        continue;
    if (!run->exited)
        run->wait_status = status;
    run->tree_is_gone = true;
    run->result->usage.cpu_ms = to_ms(usage.ru_utime) + to_ms(usage.ru_stime);
    run->result->usage.max_rss_kb = usage.ru_maxrss;
}

static int watch(struct run *run)
{
    while (!run->tree_is_gone || !(all_is_delivered(run) || run->out_of_patience)) {
        struct pollfd events[4 + STREAM_COUNT] = {
            {run->signals, POLLIN, 0},
            {run->tree_is_gone ? -1 : run->sandbox.pidfd, POLLIN, 0},
            {run->broker_is_busy ? run->egress.pidfd : -1, POLLIN, 0},
            run->cgroup ? cgroup_want(run->cgroup) : (struct pollfd){.fd = -1},
        };
        streams_want(&run->streams, &events[4]);
        if (poll(events, COUNT_OF(events), time_to_next_step(run)) < 0 && errno != EINTR)
            return -1;
        if (events[0].revents)
            take_signals(run);
        if (events[1].revents)
            reap_init(run);
        if (events[2].revents)
            run->broker_is_busy = false;
        streams_serve(&run->streams, &events[4], run->tree_is_gone);
        if (run->streams.over_limit)
            meet_limit(run, "output");
        if (run->cgroup && (events[1].revents || events[3].revents) &&
            cgroup_ran_out_of_memory(run->cgroup))
            meet_limit(run, "memory");
        take_due_steps(run);
    }
    return 0;
}

static void conclude_ended(struct run *run)
{
    struct result *result = run->result;

    if (result->status == STATUS_LIMIT) {
        result->limit = run->limit;
        result->signal = SIGKILL;
    }
    if (result->status == STATUS_TIMEOUT && WIFSIGNALED(run->wait_status))
        result->signal = WTERMSIG(run->wait_status);
    result->exit_code =
        result->status == STATUS_TIMEOUT ? EXIT_TIMEOUT : EXIT_SIGNAL_BASE + result->signal;
}

static void conclude(struct run *run)
{
    struct result *result = run->result;
    bool signaled = WIFSIGNALED(run->wait_status);

    if (result->error.code == E_NONE && !run->ended_by_us) {
        if (!run->started)
            error_set(&result->error, E_SETUP_FAILED, "the sandbox died while it was being built");
        else if (!run->exited && !signaled)
            error_set(&result->error, E_SUPERVISION_FAILED, "init ended before the command did");
    }
    if (result->error.code != E_NONE) {
        diagnose_backend(&result->error, true);
        result_fail(result);
    } else if (run->ended_by_us) {
        conclude_ended(run);
    } else if (signaled) {
        result->status = STATUS_SIGNALED;
        result->signal = WTERMSIG(run->wait_status);
        result->exit_code = EXIT_SIGNAL_BASE + result->signal;
        if (result->signal == SIGXFSZ && run->launch->plan->policy->limits.file_size) {
            result->status = STATUS_LIMIT;
            result->limit = "file_size";
        }
    } else {
        result->exit_code = WEXITSTATUS(run->wait_status);
        result->status = result->exit_code ? STATUS_NONZERO : STATUS_OK;
    }
}

static void follow(struct run *run)
{
    struct result *result = run->result;

    if (watch(run) < 0) {
        error_set_errno(&result->error, E_SUPERVISION_FAILED, "cannot watch the sandbox");
        force_end(run);
        if (!run->tree_is_gone)
            reap_init(run);
    }
    hear_sandbox(run);
    if (run->timed_out_inside)
        end_run(run, STATUS_TIMEOUT, true);
    bool broker_died =
        egress_finish(&run->egress, run->launch->plan, &result->ledger, &result->error) < 0;
    take_signals(run);
    conclude(run);
    if (broker_died && result->error.code == E_NONE)
        error_set(&result->error, E_EGRESS_BROKER_DIED,
                  "the egress broker died, and from then on the command had no network");
    if (run->streams.failure) {
        struct error err;
        errno = run->streams.failure;
        error_set_errno(&err, E_REPORT_FAILED, "cannot pass on the command's output");
        result_fail_afterwards(result, &err);
    }
    result->enforced = run->started ? run->launch->plan : NULL;
    result->truncated =
        run->streams.over_limit || run->streams.lost || !streams_are_done(&run->streams);
    fd_close(&run->sandbox.pidfd);
    fd_close(&run->sandbox.channel);
}

static int make_cgroup(struct run *run, struct launch *launch, struct error *err)
{
    struct cgroup_limits limits = resources_for_cgroup(launch->plan);

    for (size_t i = 0; i < CGROUP_MAX_DOORS; i++)
        launch->cgroup_doors[i] = -1;
    if (!limits.memory && !limits.pids && !limits.millicpus)
        return 0;
    if (!(run->cgroup = cgroup_create(&limits, err)))
        return -1;
    cgroup_get_doors(run->cgroup, launch->cgroup_doors);
    return 0;
}

static int start(struct run *run, struct launch *launch, bool capture)
{
    const struct policy *policy = launch->plan->policy;
    struct result *result = run->result;
    struct error *err = &result->error;

    if (streams_open(&run->streams, capture ? result->output : NULL, policy->limits.output,
                     launch->streams, err) < 0)
        return -1;
    if (launch->plan->is_other_user &&
        streams_give_to(&run->streams, launch->plan->identity.uid) < 0)
        return fail_setup(err, "cannot give the output's pipes to %s", policy->user);
    for (size_t i = 0; i < COUNT_OF(result->output) && capture; i++)
        if (capture_init(&result->output[i], &launch->plan->secrets) < 0)
            return fail_memory(err);
    if ((launch->landlock_abi = landlock_query_abi()) < 0)
        return fail_setup(err, "cannot ask for Landlock's version");
    for (enum control control = 0; control < CONTROL_COUNT; control++)
        result->shortfalls[control] = control_shortfall(control, launch);
    if ((run->signals = signals_watch(err)) < 0 || make_cgroup(run, launch, err) < 0 ||
        egress_start(&run->egress, launch, err) < 0)
        return -1;
    int launched = launch_start(launch, &run->sandbox, err);
    fd_close(&launch->broker_setup);
    fd_close(&launch->broker_link);
    if (launched < 0)
        return -1;

    run->broker_is_busy = run->egress.broker != 0;
    streams_handed_over(&run->streams);
    for (size_t i = 0; i < policy->keep_fds.count; i++)
        fd_close(&(int){policy->keep_fds.items[i]});
    if (policy->limits.timeout_ms)
        run->timeout_at = clock_ms() + (double)policy->limits.timeout_ms;
    return 0;
}

void supervise(struct launch *launch, bool capture, struct result *result)
{
    struct run run = {launch, result, .signals = -1, NEVER, NEVER, NEVER};
    double started_at = clock_ms();

    if (start(&run, launch, capture) < 0) {
        diagnose_backend(&result->error, false);
        result_fail(result);
        egress_abandon(&run.egress);
    } else {
        follow(&run);
    }
    for (size_t i = 0; i < COUNT_OF(result->output); i++) {
        capture_finish(&result->output[i]);
        result->truncated |= result->output[i].omitted > 0;
    }
    result->usage.wall_ms = clock_ms() - started_at;
    streams_release(&run.streams);
    cgroup_remove(run.cgroup);
    signals_unwatch(&run.signals);
}
