#include "serve/nursery.h"

#include "base/handover.h"
#include "base/io.h"
#include "serve/reply.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Holding the server's streams would keep its caller from seeing their end. */
static int leave_server(int orders, int lifeline)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        signal(SIGCHLD, SIG_IGN) == SIG_ERR || setpgid(0, 0) < 0)
        return -1;
    return fd_close_others((int[]){0, 1, 2, orders, lifeline}, 5);
}

static void start_worker(int orders, int lifeline, int socket, worker_main *work, void *context)
{
    struct error err;
    pid_t pid = fork();

    if (pid == 0) {
        close(orders);
        fd_close(&lifeline);
        if (signal(SIGCHLD, SIG_DFL) != SIG_ERR)
            work(socket, context);
        _exit(0);
    }
    if (pid > 0)
        return;
    error_set_errno(&err, E_SETUP_FAILED, "cannot start a process for the request");
    (void)!reply_with_error(socket, NULL, &err);
}

/* The server cannot watch the lifeline itself, since a stalled reader can hold it in a write. */
static int await_order(int orders, int lifeline, pid_t server, int *socket)
{
    struct pollfd events[] = {{orders, POLLIN, 0}, {lifeline, POLLIN, 0}};

    while (lifeline >= 0 && poll(events, COUNT_OF(events), -1) < 0)
        if (errno != EINTR)
            return -1;
    if (!events[1].revents)
        return handover_receive(orders, socket, 1);
    if (getppid() == server)
        kill(server, SIGKILL);
    return -1;
}

static _Noreturn void nursery_main(int orders, int lifeline, pid_t server, worker_main *work,
                                   void *context)
{
    int socket;

    if (leave_server(orders, lifeline) < 0)
        _exit(1);
    while (await_order(orders, lifeline, server, &socket) == 0) {
        start_worker(orders, lifeline, socket, work, context);
        close(socket);
    }
    close(orders);
    /* With SIGCHLD ignored, this returns when the last child has ended. */
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
    _exit(0);
}

int nursery_open(struct nursery *nursery, int lifeline, worker_main *work, void *context,
                 struct error *err)
{
    pid_t server = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the workers");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    if ((nursery->pid = fork()) < 0)
        return fail_setup(err, "cannot start the workers");
    if (nursery->pid == 0)
        nursery_main(theirs, lifeline, server, work, context);
    nursery->socket = fd_take(&ours);
    return 0;
}

int nursery_order(const struct nursery *nursery, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to a worker");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    if (handover_send(nursery->socket, &theirs, 1) < 0)
        return fail_setup(err, "cannot start a worker");
    return fd_take(&ours);
}

void nursery_close(struct nursery *nursery)
{
    fd_close(&nursery->socket);
    while (waitpid(nursery->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}
