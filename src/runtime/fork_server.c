#include "runtime/fork_server.h"

#include "base/io.h"
#include "base/message.h"
#include "frontend/serve/reply.h"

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

static _Noreturn void fork_server_main(int orders, int lifeline, pid_t server, worker_main *work,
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

int fork_server_open(struct fork_server *fork_server, int lifeline, worker_main *work,
                     void *context, struct error *err)
{
    pid_t server = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the workers");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    if ((fork_server->pid = fork()) < 0)
        return fail_setup(err, "cannot start the workers");
    if (fork_server->pid == 0)
        fork_server_main(theirs, lifeline, server, work, context);
    fork_server->socket = fd_take(&ours);
    return 0;
}

int fork_server_order(const struct fork_server *fork_server, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to a worker");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    if (handover_send(fork_server->socket, &theirs, 1) < 0)
        return fail_setup(err, "cannot start a worker");
    return fd_take(&ours);
}

void fork_server_close(struct fork_server *fork_server)
{
    fd_close(&fork_server->socket);
    while (waitpid(fork_server->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}
