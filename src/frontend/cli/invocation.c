#include "frontend/cli/invocation.h"

#include "base/units.h"
#include "frontend/cli/advice.h"
#include "runtime/changes.h"
#include "sandbox/backend.h"
#include "sandbox/linux/descriptors.h"

#include <fcntl.h>

/* A copy of its own, since the number may be needed, or be passed to the command and closed. */
static int take_lifeline(struct session *session, struct error *err)
{
    const char *text = session->arguments.lifeline;
    uint64_t fd;

    if (parse_whole(text, INT_MAX, &fd) < 0)
        return fail(err, E_USAGE, "--lifeline: \"%s\" is not a descriptor number", text);
    session->orders.lifeline = fcntl((int)fd, F_DUPFD_CLOEXEC, ANSWER_FD + 1);
    if (session->orders.lifeline < 0)
        return fail_errno(err, E_DESCRIPTOR_INVALID, "cannot use descriptor %s as a lifeline",
                          text);
    return 0;
}

int session_parse(struct session *session, char **argv, enum takes takes)
{
    struct arguments *arguments = &session->arguments;
    struct error *err = &session->result.error;

    if (arguments_parse(arguments, argv + 2, takes, err) < 0)
        return -1;
    /* Before pinfold opens anything, or a descriptor of its own could pass for the caller's. */
    if (!arguments->help && (takes & TAKES_LIFELINE) &&
        descriptors_check(&arguments->policy, err) < 0)
        return -1;
    return arguments->lifeline ? take_lifeline(session, err) : 0;
}

int session_plan(struct session *session)
{
    struct policy *policy = &session->arguments.policy;
    struct error *err = &session->result.error;

    if (!session->host.inspect &&
        host_describe(&session->host, policy->user, &session->plan.arena, err) < 0)
        return -1;
    if (backend_settle(policy, &session->host, &session->plan.arena, err) < 0)
        return -1;
    session->result.backend = policy->backend;
    host_cache_close(&session->cache);
    if (host_cache_open(&session->cache, &session->host, session->orders.await_job, err) < 0)
        return -1;
    return launch_plan(&session->plan, policy, &session->cache.host, err);
}

/* Init wipes pinfold's own arguments. */
static int copy_command(char *const *words, struct arena *arena, struct launch *launch,
                        struct error *err)
{
    struct strings copy = {0};

    for (; words && *words; words++)
        if (strings_add(&copy, arena, arena_copy(arena, *words)) < 0)
            return fail_memory(err);
    if (strings_terminate(&copy, arena) < 0)
        return fail_memory(err);
    launch->argv = (char *const *)copy.items;
    return 0;
}

static void complete(void *context)
{
    struct session *session = context;
    struct result *result = &session->result;
    struct error *err = &result->error;
    struct error later;

    if (err->code == E_COMMAND_NOT_FOUND || err->code == E_COMMAND_NOT_EXECUTABLE)
        advise_on_command(err, session->program, &session->plan, &session->host);
    backend_suggest_other(session->plan.policy, &session->host, err);
    if (result->enforced && plan_check_verified(&session->plan, &session->host, &later) < 0)
        result_fail_afterwards(result, &later);
    if (result->enforced)
        changes_collect(result, &session->plan, &session->host, session->stage);
    if (session->deliver)
        session->deliver(session);
}

void session_run(struct session *session, char **own_argv, char *const *command)
{
    struct launch launch = {.plan = &session->plan, .own_argv = own_argv};
    struct error *err = &session->result.error;

    if (copy_command(command, &session->plan.arena, &launch, err) < 0 ||
        (policy_is_staged(session->plan.policy) &&
         !(session->stage = stage_begin_run(&session->plan, &launch.overlays, err)))) {
        result_fail(&session->result);
        return;
    }
    session->program = launch.argv[0];
    session->orders.context = session;
    session->orders.take_result = complete;
    supervise(&launch, &session->orders, &session->result);
    stage_close(&session->stage);
}

void session_release(struct session *session)
{
    result_release(&session->result);
    plan_release(&session->plan);
    host_cache_close(&session->cache);
    arguments_release(&session->arguments);
}
