#include "sandbox/linux/job_process.h"

#include "policy/variables.h"
#include "sandbox/channel.h"
#include "sandbox/namespace/broker_sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int execute_await_broker(const struct launch *launch, struct error *err)
{
    int more;

    if (launch->broker_setup < 0)
        return 0;
    while ((more = plumbing_serve(launch->broker_setup)) > 0)
        continue;
    if (more < 0)
        return fail_setup(err, "the egress broker did not start");
    close(launch->broker_setup);
    close(launch->broker_link);
    return 0;
}

/* Closes what execve would, and runs a function of pinfold's own in place of a command. */
static _Noreturn void run_trial(const struct trial *trial, int channel, int keeper)
{
    close(channel);
    close(keeper);
    trial->payload(trial->context);
    _exit(0);
}

/* execvp searches the PATH of `environ`, and so of the sandbox. */
static void execute(char *const *argv, struct error *err)
{
    execvp(argv[0], argv);
    if (errno == ENOENT || errno == ENOTDIR)
        error_set(err, E_COMMAND_NOT_FOUND, "%s: command not found in the sandbox", argv[0]);
    else
        error_set_errno(err, E_COMMAND_NOT_EXECUTABLE, "cannot execute %s", argv[0]);
}

/* What is allocated here goes with the process. */
static int take_job(const struct launch *launch, int channel, char *const **argv, struct error *err)
{
    const struct strings *planned = &launch->plan->environment;
    const struct job *job = hold_wait(launch->hold, channel, err);
    static struct strings all;

    if (!job)
        return -1;
    *argv = (char *const *)job->argv.items;
    if (job->env.count == 0)
        return 0;
    if (!(all.items = calloc(planned->count + job->env.count + 1, sizeof(*all.items))))
        return fail_memory(err);
    for (size_t i = 0; i < planned->count; i++)
        if (!variable_find(&job->env, planned->items[i]))
            all.items[all.count++] = planned->items[i];
    memcpy(all.items + all.count, job->env.items, job->env.count * sizeof(*all.items));
    environ = (char **)all.items;
    return 0;
}

void execute_command(const struct launch *launch, int channel, int keeper)
{
    char *const *argv = launch->argv;
    struct error err;

    environ = (char **)launch->plan->environment.items;
    if (launch->hold && take_job(launch, channel, &argv, &err) < 0)
        channel_fail(channel, &err);
    if (channel_send(channel, MESSAGE_STARTING, 0) < 0)
        error_set_errno(&err, E_SETUP_FAILED, "cannot reach the supervisor");
    else if (launch->trial)
        run_trial(launch->trial, channel, keeper);
    else
        execute(argv, &err);
    channel_fail(channel, &err);
}
