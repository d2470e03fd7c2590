/* From how a run ended to its status. */
#include "runtime/run.h"

#include "sandbox/namespace/diagnose.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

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

static void set_status(struct run *run)
{
    struct result *result = run->result;
    bool signaled = WIFSIGNALED(run->wait_status);

    /* A limit that kills the command's process during set-up makes init fail, and is the cause. */
    if (run->limit && !run->started)
        result->error.code = E_NONE;
    if (result->error.code == E_NONE && run->streams.answer_is_too_large)
        error_set(&result->error, E_ANSWER_TOO_LARGE, "the tool's answer is larger than 1 MiB");
    if (result->error.code == E_NONE && !run->ended_by_us) {
        if (!run->started)
            error_set(&result->error, E_SETUP_FAILED, "the sandbox died while it was being built");
        else if (!run->exited && !signaled)
            error_set(&result->error, E_SUPERVISION_FAILED, "init ended before the command did");
    }
    if (result->error.code != E_NONE) {
        if (!plan_uses_landlock(run->launch->plan))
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

void run_conclude(struct run *run)
{
    struct result *result = run->result;
    struct error err;
    bool broker_died =
        egress_finish(&run->egress, run->launch->plan, &result->ledger, &result->error) < 0;

    set_status(run);
    if (broker_died && result->error.code == E_NONE)
        error_set(&result->error, E_EGRESS_BROKER_DIED,
                  "the egress broker died, and from then on the command had no network");
    if (tracer_finish(&run->tracer, run->launch->plan, &result->arena, &result->trace, &err) < 0)
        result_fail_afterwards(result, &err);
    if (run->streams.failure) {
        errno = run->streams.failure;
        error_set_errno(&err, E_REPORT_FAILED, "cannot pass on the command's output");
        result_fail_afterwards(result, &err);
    }
    result->enforced = run->started ? run->launch->plan : NULL;
    result->truncated =
        run->streams.over_limit || run->streams.lost || !streams_are_done(&run->streams);
}
