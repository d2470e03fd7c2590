#include "runtime/run.h"

#include "runtime/changes.h"
#include "runtime/failure_hints.h"
#include "runtime/hints.h"
#include "runtime/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>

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
    struct job_options sole = {options->capture, options->answer, true, options->is_early,
                               options->is_ahead};
    struct error *err = &run->result.error;

    run->signals = -1;
    run->lifeline = (struct pollfd){options->lifeline ? options->lifeline : -1, POLLIN, 0};
    if (job_open(&run->job, &run->sandbox, &sole, &run->result, err) < 0 ||
        sandbox_prepare(&run->sandbox, err) < 0 ||
        (run->signals = signals_watch(run->sandbox.plan.settings.forward_signals, err)) < 0 ||
        sandbox_start(&run->sandbox, err) < 0) {
        sandbox_explain(&run->sandbox, err, false);
        result_fail(&run->result);
        return -1;
    }
    if (options->on_bound)
        options->on_bound(run->sandbox.ports);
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

/* What the caller's terminal sends, the inner one repeats. Returns whether it has. */
static bool relay_to_terminal(struct terminal *terminal, int number)
{
    return number == SIGWINCH ? terminal->master >= 0 : terminal_forward(terminal, number);
}

/* Once the command has gone, these must still end the wait for a reader that has stalled. */
static bool asks_to_stop_waiting(const struct run *run, int number)
{
    return (number == SIGTERM || number == SIGINT) && run->sandbox.is_empty &&
           !job_is_done(&run->job);
}

static void take_signals(struct run *run)
{
    signal_set forwarded = run->sandbox.plan.settings.forward_signals;
    struct job *job = &run->job;
    bool by_terminal;

    for (int number; (number = signals_take(run->signals, &by_terminal));) {
        if (number == SIGWINCH)
            terminal_resize(&job->terminal);
        if (by_terminal && relay_to_terminal(&job->terminal, number))
            continue;
        if ((forwarded & SIGNAL_BIT(number)) && !asks_to_stop_waiting(run, number))
            job_signal(job, number, by_terminal ? TO_GROUP : TO_COMMAND);
        else if (number == SIGTSTP)
            suspend(job, false);
        else if (number != SIGWINCH)
            cancel(run, forwarded && number == SIGNAL_CANCEL ? SIGTERM : number);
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
    event_file_watch(&run->event_file, &loop);
    if (!run->sandbox.is_empty)
        sampler_watch(&run->sampler, &loop);
    if (loop_wait(&loop) < 0)
        return -1;
    sandbox_serve(&run->sandbox);
    job_serve(&run->job);
    if (signals)
        take_signals(run);
    if (run->lifeline.revents)
        hear_caller(run);
    event_file_serve(&run->event_file);
    follow_stop(&run->job);
    if (!run->sandbox.is_empty)
        sampler_serve(&run->sampler);
    return 0;
}

/* Each way to count processor time misses some, and none counts too much. */
static void measure_tree(struct run *run)
{
    struct usage *usage = &run->result.usage;
    struct cgroup_usage counted = cgroup_measure(run->sandbox.cgroup);

    sampler_finish(&run->sampler, usage);
    usage->cpu_ms = MAX(usage->cpu_ms, counted.cpu_ms);
    if (counted.peak_kb > 0) {
        usage->peak_memory_kb = counted.peak_kb;
        usage->peak_memory_source = "cgroup";
    }
}

void run_wait(struct run *run)
{
    struct error err;

    if (run->options.capture)
        sampler_start(&run->sampler, run->sandbox.init.child.pid,
                      !cgroup_knows_peak(run->sandbox.cgroup));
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
    measure_tree(run);
}

void run_review(struct run *run, const struct command *command)
{
    const char *program = command->argv.count > 0 ? command->argv.items[0] : "";
    struct sandbox *sandbox = &run->sandbox;
    struct result *result = &run->result;
    struct error *err = &result->error;

    if (err->code == E_COMMAND_NOT_FOUND || err->code == E_COMMAND_NOT_EXECUTABLE)
        hint_for_command(err, program, &sandbox->plan, sandbox->policy, sandbox->host);
    sandbox_suggest_weaker(sandbox, err);
    hint_for_failure(sandbox, result, command, run->options.is_early);
    if (result->plan)
        changes_review(result, sandbox);
}

void run_stop(struct run *run)
{
    struct error err;

    job_close(&run->job);
    if (sandbox_stop(&run->sandbox, &err) < 0)
        result_fail_afterwards(&run->result, &err);
    if (run->signals >= 0)
        signals_unwatch(&run->signals, run->sandbox.plan.settings.forward_signals);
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
    run_review(run, &command);
    run_stop(run);
}

void run_release(struct run *run)
{
    result_release(&run->result);
    sandbox_release(&run->sandbox);
    run->result = (struct result){0};
}
