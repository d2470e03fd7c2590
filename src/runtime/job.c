/* The supervisor's loop: what it waits for, and the steps by which it ends a run. */
#include "runtime/run.h"

#include "base/units.h"
#include "runtime/signals.h"
#include "sandbox/channel.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* How long init gets to kill and reap the tree, and a reader to take the last output. */
#define LAST_CHANCE_MS 250

static void force_end(struct run *run)
{
    if (!run->tree_is_gone)
        backend_of(run->launch->plan)->force_end(&run->sandbox);
}

static void tell_init(struct run *run, enum message_type order)
{
    if (!run->tree_is_gone && channel_send(run->sandbox.channel, order, 0) < 0 && errno != EPIPE)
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

static void hear_caller(struct run *run, short events)
{
    if (events == POLLIN && run->orders->cancels_gently) {
        run->lifeline.events = 0;
        cancel(run, SIGTERM);
        return;
    }
    /* Nobody is left to wait for a graceful end. */
    run->lifeline.fd = -1;
    run->result->signal = SIGKILL;
    end_run(run, STATUS_CANCELLED, false);
}

static void set_usage(struct run *run, struct consumption usage)
{
    run->result->usage.cpu_ms = (double)usage.cpu_us / 1e3;
    run->result->usage.max_rss_kb = usage.max_rss_kb;
}

static void hear_sandbox(struct run *run)
{
    struct message message;
    int received;

    while ((received = channel_receive(run->sandbox.channel, &message)) > 0) {
        if (message.type == MESSAGE_STARTING) {
            run->started = true;
        } else if (message.type == MESSAGE_READY) {
            run->is_ready = true;
        } else if (message.type == MESSAGE_EMPTY) {
            run->tree_is_gone = true;
            set_usage(run, message.usage);
        } else if (message.type == MESSAGE_STOPPED) {
            run->stopped_by = message.value;
        } else if (message.type == MESSAGE_TIMED_OUT) {
            end_run(run, STATUS_TIMEOUT, true);
        } else if (message.type == MESSAGE_EXITED) {
            run->exited = true;
            run->wait_status = message.value;
        } else if (message.type == MESSAGE_FAILED && run->result->error.code == E_NONE) {
            run->result->error = message.error;
        }
    }
    run->channel_has_ended = received < 0;
}

static void resume(struct run *run)
{
    run->stopped_by = 0;
    tell_init(run, MESSAGE_RESUME);
}

/* The tree has a session of its own, so the caller's job control reaches only us. */
static void suspend(struct run *run, bool whole_job)
{
    tell_init(run, MESSAGE_SUSPEND);
    terminal_yield(&run->terminal, &run->streams);
    signals_stop(whole_job);
    resume(run);
}

/* Only the user's own key stops the caller's job: a command must not get to do so by itself. */
static void follow_stop(struct run *run)
{
    if (run->stopped_by && run->terminal.suspend_was_typed && !run->ended_by_us)
        suspend(run, true);
    else if (run->stopped_by == SIGTSTP)
        resume(run);
}

static void take_signals(struct run *run)
{
    bool by_key;

    for (int number; (number = signals_take(run->signals, &by_key));) {
        if (number == SIGWINCH)
            terminal_resize(&run->terminal);
        else if (by_key && terminal_forward(&run->terminal, number))
            continue;
        else if (number == SIGTSTP)
            suspend(run, false);
        else
            cancel(run, number);
    }
}

static bool all_is_delivered(const struct run *run)
{
    return streams_are_done(&run->streams) && terminal_is_done(&run->terminal) &&
           !run->broker_is_busy;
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
        else if (!run->ended_by_us)
            run->kill_at = now; /* what it left may be stuck, and init with it */
    }
    if (now >= run->kill_at) {
        run->kill_at = NEVER;
        run->force_at = MIN(run->force_at, now + LAST_CHANCE_MS);
        tell_init(run, MESSAGE_KILL);
    }
    if (now >= run->force_at) {
        run->force_at = NEVER;
        run->out_of_patience = run->in_a_hurry;
        run->give_up_at = MIN(run->give_up_at, now + GIVE_UP_MS);
        force_end(run);
    }
}

static int time_to_next_step(const struct run *run, double latest)
{
    double next = MIN(MIN(latest, run->timeout_at), MIN(run->kill_at, run->force_at));
    double left = MIN(next, run->tree_is_gone ? NEVER : run->give_up_at) - clock_ms();

    return left <= 0 ? 0 : (int)MIN(left + 1, 3600e3);
}

/* The kernel lets PID 1 be waited for only when its namespace is empty; a monitor exits only then.
 */
void run_reap_init(struct run *run)
{
    const struct backend *backend = backend_of(run->launch->plan);
    struct rusage usage = {0};
    struct consumption sum = {0};
    struct error err;
    int status = 0;

    if (run->init_is_reaped)
        return;
    run->init_is_reaped = true;
    while (wait4(run->sandbox.init, &status, 0, &usage) < 0 && errno == EINTR)
        continue;
    if (status != 0 && backend->take_over &&
        backend->take_over(run->launch, &run->sandbox, run->egress.broker, &err) < 0)
        result_fail_afterwards(run->result, &err);
    if (!run->exited)
        run->wait_status = status;
    consumption_add(&sum, &usage);
    if (!run->tree_is_gone)
        set_usage(run, sum);
    run->tree_is_gone = true;
}

enum {
    SIGNALS,
    LIFELINE,
    INIT,
    CHANNEL,
    BROKER,
    CGROUP,
    STREAMS,
    TERMINAL = STREAMS + STREAM_COUNT,
    SLOT_COUNT = TERMINAL + TERMINAL_EVENTS
};

/* poll refuses more slots than the limit on descriptors, even if they are empty. */
static int poll_used(struct pollfd events[static SLOT_COUNT], int timeout)
{
    struct pollfd used[SLOT_COUNT];
    nfds_t count = 0;

    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (events[i].fd >= 0)
            used[count++] = events[i];
    if (poll(used, count, timeout) < 0)
        return errno == EINTR ? 0 : -1;
    for (size_t i = SLOT_COUNT; i-- > 0;)
        if (events[i].fd >= 0)
            events[i] = used[--count];
    return 0;
}

static int wait_and_serve(struct run *run)
{
    /* Only a stop on a terminal needs an answer; all else that init says can wait for its end. */
    short news = run->terminal.master >= 0 ? POLLIN : 0;
    bool was_gone = run->tree_is_gone;
    struct pollfd events[SLOT_COUNT] = {
        [SIGNALS] = {run->signals, POLLIN, 0},
        [LIFELINE] = run->lifeline,
        [INIT] = {run->tree_is_gone ? -1 : run->sandbox.pidfd, POLLIN, 0},
        [CHANNEL] = {run->channel_has_ended ? -1 : run->sandbox.channel, news, 0},
        [BROKER] = {run->broker_is_busy ? run->egress.pidfd : -1, POLLIN, 0},
        [CGROUP] = run->cgroup ? cgroup_want(run->cgroup) : (struct pollfd){.fd = -1},
    };

    streams_want(&run->streams, &events[STREAMS]);
    double latest = terminal_want(&run->terminal, &events[TERMINAL]);
    if (poll_used(events, time_to_next_step(run, latest)) < 0)
        return -1;
    if (events[INIT].revents)
        run_reap_init(run);
    if (events[CHANNEL].revents)
        hear_sandbox(run);
    if (events[BROKER].revents)
        run->broker_is_busy = false;
    streams_serve(&run->streams, &events[STREAMS], run->tree_is_gone);
    terminal_serve(&run->terminal, &events[TERMINAL], &run->streams, run->tree_is_gone);
    if (events[SIGNALS].revents)
        take_signals(run);
    if (events[LIFELINE].revents)
        hear_caller(run, events[LIFELINE].revents);
    if (run->streams.over_limit)
        meet_limit(run, "output");
    if (run->streams.answer_is_too_large && !run->ended_by_us)
        end_run(run, STATUS_ERROR, false);
    if (run->cgroup && (run->tree_is_gone != was_gone || events[CGROUP].revents) &&
        cgroup_ran_out_of_memory(run->cgroup))
        meet_limit(run, "memory");
    follow_stop(run);
    take_due_steps(run);
    return 0;
}

bool run_await_ready(struct run *run)
{
    while (!run->is_ready && !run->channel_has_ended && run->result->error.code == E_NONE) {
        struct pollfd events[] = {{run->sandbox.channel, POLLIN, 0}, {run->lifeline.fd, 0, 0}};
        if ((poll(events, COUNT_OF(events), -1) < 0 && errno != EINTR) || events[1].revents)
            break;
        hear_sandbox(run);
    }
    return run->is_ready;
}

void run_drop(struct run *run)
{
    end_run(run, STATUS_ERROR, false);
}

void run_watch(struct run *run)
{
    while (!run->tree_is_gone || !(all_is_delivered(run) || run->out_of_patience)) {
        if (!run->tree_is_gone && clock_ms() >= run->give_up_at) {
            (void)fail_to_end(&run->result->error);
            break;
        }
        if (wait_and_serve(run) == 0)
            continue;
        error_set_errno(&run->result->error, E_SUPERVISION_FAILED, "cannot watch the sandbox");
        force_end(run);
        if (!run->tree_is_gone)
            run_reap_init(run);
        break;
    }
    hear_sandbox(run);
    take_signals(run);
}
