#include "tools/probe/side.h"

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

bool site_is_abandoned(const struct site *site)
{
    return fd_wait(site->lifeline, POLLIN, 0) != 0;
}

static _Noreturn void be_side(struct fixture *fixture)
{
    fixture_need(fixture, prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) == 0,
                 "tie the probe to pinfold");
    /* The user's own plan needs no directory, and keeps the descriptors that it names. */
    if (!fixture->plan) {
        fixture_need(fixture, fd_close_others((int[]){0, 1, 2}, 3) == 0, "close descriptors");
        fixture_enter(fixture);
    }
    fixture->probe->observe(fixture);
    fixture->tally->observed = true;
    _exit(0);
}

/* Returns whether it hung. */
static bool await_end(const struct site *site, const struct child *side)
{
    double deadline = clock_ms() + site->request->patience_ms;
    struct loop loop;
    short ended = 0;
    short abandoned = 0;

    while (!ended && !abandoned && clock_ms() < deadline) {
        loop_begin(&loop);
        loop_watch(&loop, side->pidfd, POLLIN, &ended);
        loop_watch(&loop, site->lifeline, POLLIN, &abandoned);
        loop_wake_at(&loop, deadline);
        if (loop_wait(&loop) < 0)
            return false;
    }
    return !ended && !abandoned;
}

static void await_side(const struct site *site, struct child *side, struct tally *tally)
{
    int patience = site->request->patience_ms;
    bool hung = await_end(site, side);

    child_signal(side, SIGKILL);
    int status = child_reap(side, NULL);
    /* As a subreaper, this process inherits all that the side started, and all that ends with it.
     */
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    if (tally->observed || tally->trouble[0])
        return;
    if (hung)
        text_append(tally->trouble, sizeof(tally->trouble), "hung for %d ms", patience);
    else
        text_append(tally->trouble, sizeof(tally->trouble), "crashed (%s)",
                    WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited early");
}

void side_run(struct site *site, struct fixture *fixture)
{
    fixture->request = site->request;
    fixture->terminal = fixture->output = fixture->lifeline = fixture->supervisor = fixture->init =
        -1;
    fixture->directory[0] = '\0';
    text_append(fixture->directory, sizeof(fixture->directory), "%s/%zu", site->directory,
                site->next_side++);
    memset(fixture->tally, 0, sizeof(*fixture->tally));

    SCOPED(child_close) struct child side;
    pid_t pid = child_start(&side, 0);
    if (pid == 0)
        be_side(fixture);
    if (pid > 0)
        await_side(site, &side, fixture->tally);
    else
        text_append(fixture->tally->trouble, sizeof(fixture->tally->trouble), "could not start: %s",
                    strerror(errno));
}
