#include "sandbox/linux/job_process.h"

#include "base/net/socket_request.h"
#include "sandbox/linux/descriptors.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

int job_process_begin(struct job_process *job, struct error *err)
{
    sigset_t none;

    if (descriptors_close_others(job->spec, FD_LIST(job->channel, job->tracer, job->init), err) < 0)
        return -1;
    job->applied |= CONTROL(DESCRIPTORS);
    sigemptyset(&none);
    /* In a PID namespace, init's group has the number 1, and a signal for that goes to all. */
    if (setpgid(0, 0) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return fail_setup(err, "cannot start a process group");
    return pty_take_foreground(&job->request.pty, err);
}

int job_process_await_broker(struct job_process *job, control_set *applied, struct error *err)
{
    int more;

    if (job->spec->broker_setup < 0)
        return 0;
    while ((more = socket_request_answer(job->spec->broker_setup, 0)) > 0)
        continue;
    if (more < 0)
        return fail_setup(err, "the egress broker did not start");
    fd_close(&job->spec->broker_setup);
    *applied |= CONTROL(EGRESS) | CONTROL(ADDRESS_GUARD);
    return 0;
}

static int await_command(const struct job_process *job, char ***argv, char ***env,
                         struct error *err)
{
    if ((job->request.is_early &&
         channel_send(job->channel, (struct message){MESSAGE_READY}, NULL) < 0) ||
        command_receive(job->channel, argv, env) < 0)
        return fail_setup(err, "cannot wait for a command");
    return 0;
}

static int announce(const struct job_process *job, struct error *err)
{
    control_set missing = job->request.required & ~job->applied;

    if (missing)
        return fail(err, E_SELF_CHECK_FAILED, "self-check: the control %s was not applied",
                    control_name((enum control)__builtin_ctzll(missing)));
    if (channel_send(job->channel, (struct message){MESSAGE_STARTING, .applied = job->applied},
                     NULL) < 0)
        return fail_setup(err, "cannot reach the supervisor");
    return 0;
}

/* Closes what execve would, and runs a function of pinfold's own in place of a command. */
static _Noreturn void run_trial(const struct job_process *job)
{
    close(job->channel);
    close(job->init);
    job->spec->trial->payload(job->spec->trial->context);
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

void job_process_execute(struct job_process *job)
{
    const struct plan *plan = job->spec->plan;
    struct error err;
    char **argv;

    if (await_command(job, &argv, &environ, &err) < 0)
        channel_fail(job->channel, &err);
    job->applied |= CONTROL(ENVIRONMENT);
    umask((umask(0) & ~plan->umask_cleared) | plan->umask_added);
    if (announce(job, &err) < 0)
        channel_fail(job->channel, &err);
    if (job->spec->trial)
        run_trial(job);
    execute(argv, &err);
    channel_fail(job->channel, &err);
}
