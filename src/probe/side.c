#include "probe/side.h"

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

static _Noreturn void be_side(struct lab *lab)
{
    lab_need(lab, prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) == 0,
             "tie the probe to pinfold");
    /* The user's own plan needs no directory, and keeps the descriptors that it names. */
    if (!lab->plan) {
        lab_need(lab, fd_close_others((int[]){0, 1, 2}, 3) == 0, "close descriptors");
        lab_enter(lab);
    }
    lab->probe->observe(lab);
    lab->tally->observed = true;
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

void side_run(struct site *site, struct lab *lab)
{
    lab->request = site->request;
    lab->terminal = lab->output = lab->lifeline = lab->supervisor = lab->init = -1;
    lab->directory[0] = '\0';
    text_append(lab->directory, sizeof(lab->directory), "%s/%zu", site->directory,
                site->next_side++);
    memset(lab->tally, 0, sizeof(*lab->tally));

    pid_t pid = fork();
    if (pid == 0)
        be_side(lab);
    if (pid > 0)
        await_side(site, pid, lab->tally);
    else
        text_append(lab->tally->trouble, sizeof(lab->tally->trouble), "could not start: %s",
                    strerror(errno));
}
