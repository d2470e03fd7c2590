#include "supervise/signals.h"

#include "base/io.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int find_signals(sigset_t *set)
{
    struct sigaction hangup;

    sigemptyset(set);
    sigaddset(set, SIGINT);
    sigaddset(set, SIGTERM);
    sigaddset(set, SIGQUIT);
    sigaddset(set, SIGTSTP);
    if (sigaction(SIGHUP, NULL, &hangup) < 0)
        return -1;
    /* A caller who ignores it, as nohup does, wants the run to outlive the terminal. */
    return hangup.sa_handler == SIG_IGN ? 0 : sigaddset(set, SIGHUP);
}

int signals_watch(struct error *err)
{
    sigset_t set;
    int fd = -1;

    /* With SIGCHLD ignored there would be no status to wait for. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        find_signals(&set) < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0 ||
        (fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return fail_setup(err, "cannot watch for signals");
    return fd;
}

int signals_take(int fd)
{
    struct signalfd_siginfo info;

    return read(fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

void signals_stop_self(void)
{
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    (void)raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

void signals_unwatch(int *fd)
{
    sigset_t set;

    fd_close(fd);
    if (find_signals(&set) == 0)
        sigprocmask(SIG_UNBLOCK, &set, NULL);
}
