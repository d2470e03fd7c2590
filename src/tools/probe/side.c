#include "tools/probe/side.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

bool site_is_abandoned(const struct site *site)
{
    return poll(&(struct pollfd){site->lifeline, POLLIN, 0}, 1, 0) != 0;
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

static void await_side(const struct site *site, pid_t pid, struct tally *tally)
{
    OWNED_FD int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd events[] = {{pidfd, POLLIN, 0}, {site->lifeline, POLLIN, 0}};
    int patience = site->request->patience_ms;
    bool hung = pidfd >= 0 && poll(events, COUNT_OF(events), patience) == 0;
    int status = 0;

    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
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

    pid_t pid = fork();
    if (pid == 0)
        be_side(fixture);
    if (pid > 0)
        await_side(site, pid, fixture->tally);
    else
        text_append(fixture->tally->trouble, sizeof(fixture->tally->trouble), "could not start: %s",
                    strerror(errno));
}
