#include "runtime/sandbox.h"

#include "base/io.h"
#include "base/units.h"
#include "runtime/run.h"
#include "runtime/signals.h"
#include "sandbox/linux/descriptors.h"
#include "sandbox/linux/resources.h"
#include "sandbox/namespace/diagnose.h"
#include "sandbox/namespace/proc.h"
#include "sandbox/namespace/second_layer.h"

/* To map ids, to trace and to serve as the monitor, pinfold opens /proc/PID of another process. */
static int check_proc(const struct plan *plan, struct error *err)
{
    if (!(plan->is_other_user || plan->policy->trace || plan_uses_landlock(plan)) ||
        proc_has_own_numbers())
        return 0;
    error_set(err, E_BACKEND_UNAVAILABLE, "/proc is not that of pinfold's PID namespace");
    return fail_hint(err, "mount one that is, as `unshare --mount-proc` does");
}

static int make_cgroup(struct run *run, struct launch *launch, struct error *err)
{
    struct cgroup_limits limits = resources_for_cgroup(launch->plan);

    for (size_t i = 0; i < CGROUP_MAX_FILES; i++)
        launch->cgroup_doors[i] = -1;
    if (!limits.memory && !limits.pids && !limits.millicpus)
        return 0;
    if (!(run->cgroup = cgroup_create(&limits, err)))
        return -1;
    cgroup_get_join_files(run->cgroup, launch->cgroup_doors);
    return 0;
}

static int prepare_output(struct run *run, struct launch *launch, const struct orders *orders,
                          struct error *err)
{
    const struct plan *plan = launch->plan;
    struct capture *captures = run->result->output;

    if (terminal_prepare(&run->terminal, launch, orders->capture, err) < 0 ||
        streams_open(&run->streams, orders->capture ? captures : NULL, launch, err) < 0)
        return -1;
    if (orders->answer &&
        streams_add_answer(&run->streams, orders->answer, &captures[STREAM_ANSWER], plan, err) < 0)
        return -1;
    for (size_t i = 0; i < STREAM_COUNT; i++)
        if (run->streams.each[i].capture && capture_init(&captures[i], &plan->secrets) < 0)
            return fail_memory(err);
    return 0;
}

static int assess_controls(struct launch *launch, struct result *result)
{
    if ((launch->landlock_abi = landlock_query_abi()) < 0)
        return fail_setup(&result->error, "cannot ask for Landlock's version");
    if (descriptors_find_protected(launch, &result->error) < 0)
        return -1;
    for (enum control control = 0; control < CONTROL_COUNT; control++) {
        const char *shortfall = control_shortfall_of_plan(control, launch->plan);
        result->shortfalls[control] =
            shortfall ? shortfall : backend_of(launch->plan)->shortfall(control, launch);
    }
    return 0;
}

/* Closes what is now the sandbox's, so that whoever has the other end sees it go with the sandbox.
 */
static void hand_over(struct run *run, struct launch *launch)
{
    const struct descriptors *kept = &launch->plan->policy->keep_fds;

    fd_close(&launch->broker_setup);
    fd_close(&launch->broker_link);
    fd_close(&launch->tracer);
    streams_handed_over(&run->streams);
    for (size_t i = 0; i < kept->count; i++)
        fd_close(&(int){kept->items[i]});
    terminal_connect(&run->terminal, launch);
}

static void start_clock(struct run *run)
{
    uint64_t timeout_ms = run->launch->plan->policy->limits.timeout_ms;

    run->timeout_at = timeout_ms ? clock_ms() + (double)timeout_ms : NEVER;
}

static int start(struct run *run, struct launch *launch)
{
    struct error *err = &run->result->error;

    if (check_proc(launch->plan, err) < 0 || prepare_output(run, launch, run->orders, err) < 0 ||
        assess_controls(launch, run->result) < 0)
        return -1;
    if ((run->signals = signals_watch(err)) < 0 || make_cgroup(run, launch, err) < 0)
        return -1;
    if (egress_start(&run->egress, launch, err) < 0 || tracer_start(&run->tracer, launch, err) < 0)
        return -1;
    /* After those two are forked, which have no business with the command's arguments. */
    if (run->orders->await_job && !(launch->hold = hold_new()))
        return fail_memory(err);
    if (backend_of(launch->plan)->start(launch, &run->sandbox, err) < 0)
        return -1;
    hand_over(run, launch);
    run->broker_is_busy = run->egress.broker != 0;
    start_clock(run);
    return 0;
}

static void give_job(struct run *run, double *started_at)
{
    const struct job *job =
        run_await_ready(run) ? run->orders->await_job(run->orders->context) : NULL;

    *started_at = clock_ms();
    if (job) {
        hold_release(run->launch->hold, job);
        start_clock(run);
    } else {
        run_drop(run);
        if (run->result->error.code == E_NONE)
            error_set(&run->result->error, E_SETUP_FAILED,
                      "the sandbox died while it was being built");
    }
}

static void release(struct run *run, struct launch *launch)
{
    if (run->tree_is_gone)
        run_reap_init(run);
    /* Left over if the launch failed. */
    fd_close(&launch->broker_setup);
    fd_close(&launch->broker_link);
    fd_close(&launch->tracer);
    hold_free(launch->hold);
    fd_close(&run->sandbox.pidfd);
    fd_close(&run->sandbox.channel);
    egress_abandon(&run->egress);
    tracer_abandon(&run->tracer);
    terminal_release(&run->terminal);
    streams_release(&run->streams);
    cgroup_remove(run->cgroup);
    signals_unwatch(&run->signals);
}

void supervise(struct launch *launch, const struct orders *orders, struct result *result)
{
    struct run run = {launch,
                      orders,
                      result,
                      {0, -1, -1, false},
                      .streams = STREAMS_NONE,
                      .signals = -1,
                      .lifeline = {orders->lifeline ? orders->lifeline : -1, POLLIN, 0},
                      NEVER,
                      NEVER,
                      NEVER,
                      NEVER};
    double started_at = clock_ms();

    launch->broker_setup = launch->broker_link = launch->tracer = -1;
    if (start(&run, launch) < 0) {
        if (!plan_uses_landlock(launch->plan))
            diagnose_backend(&result->error, false);
        result_fail(result);
    } else {
        if (orders->await_job)
            give_job(&run, &started_at);
        run_watch(&run);
        run_conclude(&run);
    }
    for (size_t i = 0; i < COUNT_OF(result->output); i++) {
        capture_finish(&result->output[i]);
        result->truncated |= i != STREAM_ANSWER && result->output[i].omitted > 0;
    }
    result->usage.wall_ms = clock_ms() - started_at;
    if (orders->take_result)
        orders->take_result(orders->context);
    release(&run, launch);
}
