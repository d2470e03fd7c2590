#include "runtime/run.h"

#include "runtime/changes.h"
#include "runtime/failure_hints.h"
#include "runtime/hints.h"
#include "runtime/signals.h"

#include <poll.h>
#include <signal.h>

int run_plan(struct run *run, const struct policy *policy, const struct host *host,
             const struct platform *platform)
{
    run->result.backend = platform->backend;
    return sandbox_plan(&run->sandbox, policy, host, platform, run->options.is_early,
                        &run->result.error);
}

int run_start(struct run *run)
{
    const struct run_options *options = &run->options;
    struct job_options sole = {options->capture, options->answer, true, options->is_early};
    struct error *err = &run->result.error;

    run->signals = -1;
    run->lifeline = (struct pollfd){options->lifeline ? options->lifeline : -1, POLLIN, 0};
    if (job_open(&run->job, &run->sandbox, &sole, &run->result, err) < 0 ||
        sandbox_prepare(&run->sandbox, err) < 0 || (run->signals = signals_watch(err)) < 0 ||
        sandbox_start(&run->sandbox, err) < 0) {
        sandbox_explain(&run->sandbox, err, false);
        result_fail(&run->result);
        return -1;
    }
    job_start(&run->job);
    return 0;
}

/* A second signal skips the grace time. */
static void cancel(struct run *run, int number)
{
    bool is_first = run->result.status != STATUS_CANCELLED;

    if (is_first)
        run->result.signal = number;
    job_end(&run->job, STATUS_CANCELLED, is_first);
}

static void hear_caller(struct run *run)
{
    if (run->lifeline.revents == POLLIN && run->options.cancels_gently) {
        run->lifeline.events = 0;
        cancel(run, SIGTERM);
        return;
    }
    /* Nobody is left to wait for a graceful end. */
    run->lifeline.fd = -1;
    run->result.signal = SIGKILL;
    job_end(&run->job, STATUS_CANCELLED, false);
}

static void resume(struct job *job)
{
    job->status->stopped_by = 0;
    job_tell(job, MESSAGE_RESUME);
}

/* The tree has a session of its own, so the caller's job control reaches only us. */
static void suspend(struct job *job, bool whole_group)
{
    job_tell(job, MESSAGE_SUSPEND);
    terminal_yield(&job->terminal, &job->streams);
    signals_stop(whole_group);
    guard_catch_up(job->sandbox);
    resume(job);
}

/* Only the user's own key stops the caller's process group: a command must not get to do so. */
static void follow_stop(struct job *job)
{
    if (job->status->stopped_by && job->terminal.suspend_was_typed && !job->ended_by_us)
        suspend(job, true);
    else if (job->status->stopped_by == SIGTSTP)
        resume(job);
}

static void take_signals(struct run *run)
{
    struct job *job = &run->job;
    bool by_key;

    for (int number; (number = signals_take(run->signals, &by_key));) {
        if (number == SIGWINCH)
            terminal_resize(&job->terminal);
        else if (by_key && terminal_forward(&job->terminal, number))
            continue;
        else if (number == SIGTSTP)
            suspend(job, false);
        else
            cancel(run, number);
    }
}

static int take_turn(struct run *run)
{
    struct loop loop;
    short signals;

    loop_begin(&loop);
    loop_watch(&loop, run->signals, POLLIN, &signals);
    loop_watch(&loop, run->lifeline.fd, run->lifeline.events, &run->lifeline.revents);
    sandbox_watch(&run->sandbox, &loop);
    job_watch(&run->job, &loop);
    if (loop_wait(&loop) < 0)
        return -1;
    sandbox_serve(&run->sandbox);
    job_serve(&run->job);
    if (signals)
        take_signals(run);
    if (run->lifeline.revents)
        hear_caller(run);
    follow_stop(&run->job);
    return 0;
}

void run_wait(struct run *run)
{
    struct error err;

    while (!job_is_done(&run->job)) {
        if (take_turn(run) == 0)
            continue;
        error_set_errno(&err, E_SUPERVISION_FAILED, "cannot watch the sandbox");
        sandbox_abandon(&run->sandbox, &err);
        break;
    }
    guard_stop(&run->sandbox);
    take_signals(run);
    job_conclude(&run->job);
}

void run_review(struct run *run, const struct strings *argv)
{
    const char *program = argv->count > 0 ? argv->items[0] : "";
    struct sandbox *sandbox = &run->sandbox;
    struct result *result = &run->result;
    struct error *err = &result->error;
    struct error later;

    if (err->code == E_COMMAND_NOT_FOUND || err->code == E_COMMAND_NOT_EXECUTABLE)
        hint_for_command(err, program, &sandbox->plan, sandbox->policy, sandbox->host);
    sandbox_suggest_weaker(sandbox, err);
    if (!result->plan)
        return;
    if (plan_check_verified(&sandbox->plan, sandbox->host, &later) < 0)
        result_fail_afterwards(result, &later);
    if (sandbox_merge_git_copies(sandbox, &later) < 0)
        result_fail_afterwards(result, &later);
    hint_for_failure(&sandbox->plan, result, argv);
    changes_collect(result, sandbox);
    guard_report(sandbox, result);
}

void run_stop(struct run *run)
{
    struct error err;

    job_close(&run->job);
    if (sandbox_stop(&run->sandbox, &err) < 0)
        result_fail_afterwards(&run->result, &err);
    if (run->signals >= 0)
        signals_unwatch(&run->signals);
}

void run_command(struct run *run, char *const *argv)
{
    struct command command = {{(const char **)argv, 0},
                              .timeout_ms = run->sandbox.plan.settings.limits.timeout_ms};

    while (argv[command.argv.count])
        command.argv.count++;
    if (run_start(run) == 0) {
        job_execute(&run->job, &command);
        run_wait(run);
    }
    run_review(run, &command.argv);
    run_stop(run);
}

void run_release(struct run *run)
{
    result_release(&run->result);
    sandbox_release(&run->sandbox);
    run->result = (struct result){0};
}
