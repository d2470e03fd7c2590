/* Runs one side of a probe in a process of its own, so that a crash or a hang ends only that. */
#include "tools/probe/steps.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool batch_is_abandoned(const struct batch *batch)
{
    return fd_wait(batch->lifeline, POLLIN, 0) != 0;
}

static _Noreturn void be_observer(struct fixture *fixture)
{
    fixture_need(fixture, prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) == 0,
                 "tie the probe to pinfold");
    /* The user's own plan needs no directory, and keeps the descriptors that it names. */
    if (!fixture->plan) {
        fixture_need(fixture, fd_close_others((int[]){0, 1, 2}, 3) == 0, "close descriptors");
        fixture_enter(fixture);
    }
    (fixture->probe->observe ? fixture->probe->observe : fixture_run)(fixture);
    fixture->outcome->observed = true;
    _exit(0);
}

/* Returns whether it hung. */
static bool await_end(const struct batch *batch, const struct child *observer)
{
    double deadline = clock_ms() + batch->request->timeout_ms;
    struct loop loop;
    short ended = 0;
    short abandoned = 0;

    while (!ended && !abandoned && clock_ms() < deadline) {
        loop_begin(&loop);
        loop_watch(&loop, observer->pidfd, POLLIN, &ended);
        loop_watch(&loop, batch->lifeline, POLLIN, &abandoned);
        loop_wake_at(&loop, deadline);
        if (loop_wait(&loop) < 0)
            return false;
    }
    return !ended && !abandoned;
}

static void await_observer(const struct batch *batch, struct child *observer,
                           struct outcome *outcome)
{
    int timeout = batch->request->timeout_ms;
    bool hung = await_end(batch, observer);

    child_signal(observer, SIGKILL);
    int status = child_reap(observer, NULL);
    /* As a subreaper, this process inherits all that the observer started, which ends with it. */
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    if (outcome->observed || outcome->failure[0])
        return;
    if (hung)
        text_append(outcome->failure, sizeof(outcome->failure), "hung for %d ms", timeout);
    else
        text_append(outcome->failure, sizeof(outcome->failure), "crashed (%s)",
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited early");
}

void observer_run(struct batch *batch, struct fixture *fixture)
{
    fixture->request = batch->request;
    fixture->setup = fixture->probe->setup;
    fixture->terminal = fixture->output = fixture->lifeline = -1;
    fixture->supervisor = fixture->init = -1;
    text_format(fixture->directory, sizeof(fixture->directory), "%s/%zu", batch->directory,
                batch->next_side++);
    memset(fixture->outcome, 0, sizeof(*fixture->outcome));

    SCOPED(child_close) struct child observer;
    pid_t pid = child_start(&observer, 0);
    if (pid == 0)
        be_observer(fixture);
    if (pid > 0)
        await_observer(batch, &observer, fixture->outcome);
    else
        text_append(fixture->outcome->failure, sizeof(fixture->outcome->failure),
                    "could not start: %s", strerror(errno));
}
