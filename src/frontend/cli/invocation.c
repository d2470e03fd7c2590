#include "frontend/cli/cli.h"

#include "base/units.h"

#include <fcntl.h>

/* A copy of its own, since the number may be needed, or be passed to the command and closed. */
static int take_lifeline(const char *text, int *lifeline, struct error *err)
{
    uint64_t fd;

    if (parse_whole(text, INT_MAX, &fd) < 0)
        return fail(err, E_USAGE, "--lifeline: \"%s\" is not a descriptor number", text);
    if ((*lifeline = fcntl((int)fd, F_DUPFD_CLOEXEC, ANSWER_FD + 1)) < 0)
        return fail_errno(err, E_DESCRIPTOR_INVALID, "cannot use descriptor %s as a lifeline",
                          text);
    return 0;
}

int invocation_parse(struct invocation *invocation, char **argv, enum takes takes)
{
    struct arguments *arguments = &invocation->arguments;
    struct error *err = &invocation->run.result.error;

    if (arguments_parse(arguments, argv + 2, takes, err) < 0)
        return -1;
    /* Before pinfold opens anything, or a descriptor of its own could pass for the caller's. */
    if (!arguments->help && (takes & TAKES_LIFELINE) &&
        sandbox_check_descriptors(&arguments->policy, err) < 0)
        return -1;
    return arguments->lifeline
               ? take_lifeline(arguments->lifeline, &invocation->run.options.lifeline, err)
               : 0;
}

int invocation_plan(struct invocation *invocation)
{
    const struct policy *policy = &invocation->arguments.policy;
    struct error *err = &invocation->run.result.error;

    if ((!invocation->host.inspect &&
         host_describe(&invocation->host, policy->user, &invocation->arena, err) < 0) ||
        (!invocation->platform.backend &&
         sandbox_choose_backend(&invocation->platform, policy, err) < 0))
        return -1;
    return run_plan(&invocation->run, policy, &invocation->host, &invocation->platform);
}

void invocation_release(struct invocation *invocation)
{
    run_release(&invocation->run);
    arena_release(&invocation->arena);
    policy_release(&invocation->arguments.policy);
}
