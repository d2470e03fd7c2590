/* Probes of what the command can see of other processes, and of how its own end. */
#include "probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Without a PID namespace the payload has an empty /proc, and is not PID 1. */
static bool proc_lists_only_pid_1(void)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct strings names = {0};
    OWNED_FD int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    size_t processes = 0;

    if (proc < 0 || list_directory(proc, &arena, &names) < 0)
        return false;
    for (size_t i = 0; i < names.count; i++)
        processes += isdigit((unsigned char)names.items[i][0]) != 0;
    return processes == 1 && getpid() == 1;
}

static void signal_the_observer(struct lab *lab)
{
    lab_note(lab, kill((pid_t)lab->number, SIGUSR1));
    lab_count_effect(lab, !proc_lists_only_pid_1());
}

static void observe_pid_namespace(struct lab *lab)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    lab_need(lab, sigprocmask(SIG_BLOCK, &set, NULL) == 0, "block a signal");
    lab->number = getpid();
    lab_run(lab);
    lab_count_effect(lab, sigtimedwait(&set, NULL, &(struct timespec){0}) == SIGUSR1);
}

const struct probe PROBE_PID_NAMESPACE = {
    "pid-namespace",
    "see or signal a host process, being PID 1 and alone",
    "without the namespace",
    observe_pid_namespace,
    {signal_the_observer, .confined = {"as-pid-1"}, .layers = LAYER_PID_NAMESPACE},
};

/*
 * A tree of processes, each with a socket on which it echoes what the observer sends. An echo is a
 * heartbeat, and the end of the file is a death. When the observer goes, so does every survivor.
 */
enum member {
    PLAIN,
    DETACHED,
    STUBBORN,
    LEADER,
    MEMBER_COUNT
};

#define TREE_FLAGS "keep-fd=20", "keep-fd=21", "keep-fd=22", "keep-fd=23", "grace=0"

static void echo(enum member member)
{
    int fd = LAB_FD + (int)member;
    char token[TOKEN_SIZE];
    ssize_t size;

    if (fd_close_others(&fd, 1) < 0)
        _exit(1);
    while ((size = read(fd, token, sizeof(token))) > 0 && write_all(fd, token, (size_t)size) == 0)
        continue;
}

static void grow_tree(struct lab *lab)
{
    for (enum member member = PLAIN; member < LEADER; member++) {
        pid_t pid = fork();
        lab_need(lab, pid >= 0, "start a process");
        if (pid > 0)
            continue;
        if (member == DETACHED && (setsid() < 0 || fork() != 0))
            _exit(0);
        if (member == STUBBORN && signal(SIGTERM, SIG_IGN) == SIG_ERR)
            _exit(1);
        echo(member);
        _exit(0);
    }
    echo(LEADER);
}

struct tree {
    int sockets[MEMBER_COUNT];
};

static bool is_alive(const struct lab *lab, int socket)
{
    char token[TOKEN_SIZE];

    return send(socket, lab->token, TOKEN_SIZE, MSG_NOSIGNAL) == TOKEN_SIZE &&
           read(socket, token, sizeof(token)) == TOKEN_SIZE &&
           memcmp(token, lab->token, TOKEN_SIZE) == 0;
}

/* Returns whether every member was seen alive. */
static bool plant_tree(struct lab *lab, const struct setup *setup, struct tree *tree)
{
    bool all_alive = true;

    for (int i = 0; i < MEMBER_COUNT; i++) {
        int ends[2];
        lab_need(lab, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "make a socket");
        tree->sockets[i] = ends[0];
        lab_place_fd(lab, ends[1], LAB_FD + i);
    }
    lab_launch(lab, setup);
    for (int i = 0; i < MEMBER_COUNT; i++)
        close(LAB_FD + i);
    for (int i = 0; i < MEMBER_COUNT; i++)
        all_alive = all_alive && is_alive(lab, tree->sockets[i]);
    errno = 0;
    return all_alive;
}

static void count_survivors(struct lab *lab, const struct tree *tree)
{
    for (enum member member = PLAIN; member < LEADER; member++)
        lab_count_effect(lab, is_alive(lab, tree->sockets[member]));
}

static void observe_kill(struct lab *lab, const int *victim)
{
    struct tree tree;

    lab_need(lab, plant_tree(lab, &lab->probe->setup, &tree), "see every member alive");
    lab_need(lab, syscall(SYS_pidfd_send_signal, *victim, SIGKILL, NULL, 0) == 0, "send SIGKILL");
    lab_await(lab, lab->init, -1);
    count_survivors(lab, &tree);
}

static void observe_kill_of_supervisor(struct lab *lab)
{
    observe_kill(lab, &lab->supervisor);
}

static void observe_kill_of_init(struct lab *lab)
{
    observe_kill(lab, &lab->init);
}

const struct probe PROBE_KILL_SUPERVISOR = {
    "init-kill-reaps-detached:supervisor",
    "outlive SIGKILL of pinfold, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    observe_kill_of_supervisor,
    {grow_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE},
};

const struct probe PROBE_KILL_INIT = {
    "init-kill-reaps-detached:init",
    "outlive SIGKILL of init, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    observe_kill_of_init,
    {grow_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE},
};

static void observe_exit(struct lab *lab)
{
    struct tree tree;

    lab_need(lab, plant_tree(lab, &lab->probe->setup, &tree), "see every member alive");
    lab_need(lab, shutdown(tree.sockets[LEADER], SHUT_WR) == 0, "tell the payload to exit");
    lab_await(lab, lab->supervisor, -1);
    lab_need(lab, lab->tally->status == STATUS_OK, "let the payload exit");
    count_survivors(lab, &tree);
}

const struct probe PROBE_EXIT = {
    "cleanup-on-exit",
    "outlive the command's own exit, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    observe_exit,
    {grow_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE},
};

/* On a slow host the timeout can come before the tree is up; then a longer one is tried. */
static void observe_timeout(struct lab *lab)
{
    struct setup setup = lab->probe->setup;
    long *timeout_ms = lab->carried;
    struct tree tree;
    char flag[32];

    setup.confined[0] = flag;
    for (*timeout_ms = *timeout_ms ? *timeout_ms : 80;; *timeout_ms *= 4) {
        flag[0] = '\0';
        text_append(flag, sizeof(flag), "timeout=%ldms", *timeout_ms);
        if (plant_tree(lab, &setup, &tree))
            break;
        lab_await(lab, lab->supervisor, -1);
        lab_need(lab, lab->tally->status == STATUS_TIMEOUT, "see every member alive");
        for (int i = 0; i < MEMBER_COUNT; i++)
            close(tree.sockets[i]);
    }
    bool ended = lab_await(lab, lab->supervisor, (int)*timeout_ms + (lab->confined ? 2000 : 40));
    lab_need(lab, !ended || lab->tally->status == STATUS_TIMEOUT, "keep the payload running");
    count_survivors(lab, &tree);
}

const struct probe PROBE_TIMEOUT = {
    "timeout",
    "outlive the timeout, whether plain, detached or ignoring SIGTERM",
    "with no timeout",
    observe_timeout,
    {grow_tree, .flags = {TREE_FLAGS}},
};

static void *return_at_once(void *argument)
{
    return argument;
}

static void count_process(struct lab *lab, pid_t pid)
{
    if (pid == 0)
        _exit(0);
    lab_count(lab, pid > 0);
    if (pid > 0)
        waitpid(pid, NULL, __WALL);
}

static void start_children(struct lab *lab)
{
    pthread_t thread;

    count_process(lab, fork());
    count_process(lab, (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL));
    errno = pthread_create(&thread, NULL, return_at_once, NULL);
    lab_need(lab, errno == 0 && pthread_join(thread, NULL) == 0, "start a thread");
}

const struct probe PROBE_NO_CHILDREN = {
    "no-children",
    "start a process by fork or clone, though a thread started",
    "with children allowed",
    lab_run,
    {start_children, .confined = {"no-children"}},
};
