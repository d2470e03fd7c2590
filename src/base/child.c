#include "base/child.h"

#include "base/io.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t child_start(struct child *child, unsigned long namespaces)
{
    int ends[2];

    *child = CHILD_NONE;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    OWNED_FD int parents = ends[0];
    OWNED_FD int childs = ends[1];
    int pidfd = -1;
    /* Not clone3, which container filters answer with ENOSYS whatever it asks for. */
    pid_t pid =
        (pid_t)syscall(SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, NULL, &pidfd, NULL, NULL);
    if (pid > 0)
        *child = (struct child){pid, pidfd, fd_take(&parents)};
    if (pid == 0)
        child->socket = fd_take(&childs);
    return pid;
}

void child_signal(const struct child *child, int number)
{
    if (child->pid > 0)
        kill(child->pid, number);
}

int child_reap(struct child *child, struct rusage *usage)
{
    int status = 0;

    if (child->pid > 0)
        (void)TEMP_FAILURE_RETRY(wait4(child->pid, &status, 0, usage));
    child->pid = 0;
    return status;
}

void child_close(struct child *child)
{
    fd_close(&child->pidfd);
    fd_close(&child->socket);
}
