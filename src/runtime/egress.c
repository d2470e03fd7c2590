#include "runtime/egress.h"

#include "base/io.h"
#include "helpers/egress/broker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int make_link(int *ours, int *theirs)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *ours = ends[0];
    *theirs = ends[1];
    return 0;
}

int egress_start(struct egress *egress, struct launch *launch, struct error *err)
{
    OWNED_FD int setup = -1;
    OWNED_FD int link = -1;

    if (!network_needs_broker(&launch->plan->policy->network))
        return 0;
    egress->notes = shared_alloc(sizeof(*egress->notes));
    if (!egress->notes || make_link(&launch->broker_setup, &setup) < 0 ||
        make_link(&launch->broker_link, &link) < 0)
        return fail_setup(err, "cannot make a channel to the egress broker");
    pid_t pid = fork();
    if (pid < 0)
        return fail_setup(err, "cannot start the egress broker");
    if (pid == 0)
        broker_main(launch, setup, link, egress->notes);
    egress->broker = pid;
    egress->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    return egress->pidfd < 0 ? fail_setup(err, "cannot watch the egress broker") : 0;
}

/* Returns whether it had ended by itself, and badly. */
static bool reap(struct egress *egress)
{
    bool ended = poll(&(struct pollfd){egress->pidfd, POLLIN, 0}, 1, 0) > 0;
    int status = 0;

    if (!ended)
        kill(egress->broker, SIGKILL);
    while (waitpid(egress->broker, &status, 0) < 0 && errno == EINTR)
        continue;
    egress->broker = 0;
    fd_close(&egress->pidfd);
    return ended && status != 0;
}

/* Where the sandbox failed first, the broker's complaint is only that it has gone. */
static void take_error(struct error *err, struct error noted)
{
    bool is_echo = noted.cause == EPIPE || noted.cause == ECONNRESET;

    if (noted.code <= E_NONE || noted.code >= ERROR_CODE_COUNT || err->code != E_SETUP_FAILED ||
        is_echo)
        return;
    noted.message[sizeof(noted.message) - 1] = '\0';
    noted.hint[sizeof(noted.hint) - 1] = '\0';
    *err = noted;
}

int egress_finish(struct egress *egress, const struct plan *plan, struct ledger **ledger,
                  struct error *err)
{
    if (!egress->broker)
        return 0;
    bool died = reap(egress);
    if (died)
        take_error(err, egress->notes->error);
    if (egress->notes->ledger.count > 0)
        *ledger = ledger_copy(&egress->notes->ledger, &plan->secrets);
    egress_abandon(egress);
    return died ? -1 : 0;
}

void egress_abandon(struct egress *egress)
{
    if (egress->broker)
        reap(egress);
    if (egress->notes)
        munmap(egress->notes, sizeof(*egress->notes));
    egress->notes = NULL;
}
