#include "runtime/trace.h"

#include "helpers/tracer/tracer.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

int tracer_start(struct tracer *tracer, struct launch *launch, struct error *err)
{
    int ends[2];

    if (!launch->plan->policy->trace)
        return 0;
    if (!(tracer->logbook = logbook_new()) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the tracer");
    OWNED_FD int theirs = ends[1];
    launch->tracer = ends[0];
    pid_t pid = fork();
    if (pid < 0)
        return fail_setup(err, "cannot start the tracer");
    if (pid == 0)
        listen_main(launch, theirs, tracer->logbook);
    tracer->pid = pid;
    return 0;
}

/* Returns whether it had ended by itself, and badly. */
static bool reap(struct tracer *tracer)
{
    int status = 0;
    bool ended = waitpid(tracer->pid, &status, WNOHANG) > 0;

    if (!ended) {
        kill(tracer->pid, SIGKILL);
        while (waitpid(tracer->pid, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    tracer->pid = 0;
    return ended && status != 0;
}

int tracer_finish(struct tracer *tracer, const struct plan *plan, struct arena *arena,
                  struct sightings *sightings, struct error *err)
{
    if (!tracer->pid)
        return 0;
    bool died = reap(tracer);
    if (logbook_read(tracer->logbook, &plan->secrets, arena, sightings) < 0)
        return fail_memory(err);
    return died ? fail(err, E_SUPERVISION_FAILED,
                       "the tracer died, and from then on the command could open no file")
                : 0;
}

void tracer_abandon(struct tracer *tracer)
{
    if (tracer->pid)
        reap(tracer);
    logbook_free(tracer->logbook);
    tracer->logbook = NULL;
}
