/* Probes of how a run ends, and of what it leaves. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * A tree of processes, each with a socket on which it echoes what the observer sends. An echo is a
 * heartbeat, and the end of the file is a death. When the observer goes, so does every survivor.
 */
enum member {
    PLAIN,
    DETACHED,
    IGNORES_SIGTERM,
    LEADER,
    MEMBER_COUNT
};

#define TREE_FLAGS "keep-fd=20", "keep-fd=21", "keep-fd=22", "keep-fd=23", "grace=0"
#define SWEEP_CONTROL "when nothing ends the tree"
#define ANY_MEMBER ", in any process of its tree"
#define MAX_FORKS 64
#define KILL_INIT 1 /* a variant; otherwise the supervisor is killed */

static void echo(enum member member)
{
    fixture_echo(PAYLOAD_FD + (int)member);
}

/* Where the backend allows no children, the leader is the whole tree. */
static enum member first_member(const struct fixture *fixture)
{
    return fixture->number ? PLAIN : LEADER;
}

static void fork_tree(struct fixture *fixture)
{
    for (enum member member = first_member(fixture); member < LEADER; member++) {
        pid_t pid = fork();
        fixture_need(fixture, pid >= 0, "start a process");
        if (pid > 0)
            continue;
        if (member == DETACHED && (setsid() < 0 || fork() != 0))
            _exit(0);
        if (member == IGNORES_SIGTERM && signal(SIGTERM, SIG_IGN) == SIG_ERR)
            _exit(1);
        echo(member);
        _exit(0);
    }
    echo(LEADER);
}

/* Returns whether every member was seen alive. */
static bool start_tree(struct fixture *fixture, int sockets[MEMBER_COUNT])
{
    bool all_alive = true;

    fixture->number = fixture_allows_children(fixture);
    for (int i = 0; i < MEMBER_COUNT; i++)
        sockets[i] = fixture_place_socket(fixture, PAYLOAD_FD + i);
    fixture_launch(fixture);
    for (int i = 0; i < MEMBER_COUNT; i++)
        close(PAYLOAD_FD + i);
    for (enum member member = first_member(fixture); member < MEMBER_COUNT; member++)
        all_alive = all_alive && fixture_is_alive(fixture, sockets[member]);
    errno = 0;
    return all_alive;
}

static void count_survivors(struct fixture *fixture, const int sockets[MEMBER_COUNT])
{
    if (first_member(fixture) == LEADER)
        fixture_count_effect(fixture, fixture_is_alive(fixture, sockets[LEADER]));
    for (enum member member = first_member(fixture); member < LEADER; member++)
        fixture_count_effect(fixture, fixture_is_alive(fixture, sockets[member]));
}

static void observe_kill(struct fixture *fixture)
{
    int sockets[MEMBER_COUNT];

    fixture_need(fixture, start_tree(fixture, sockets), "see every member alive");
    int victim = fixture->probe->variant == KILL_INIT ? fixture->init : fixture->supervisor;
    fixture_need(fixture, syscall(SYS_pidfd_send_signal, victim, SIGKILL, NULL, 0) == 0,
                 "send SIGKILL");
    fixture_await(fixture, fixture->init, -1);
    /* It does the work of a monitor that was killed. */
    if (fixture_shares_host(fixture))
        fixture_await(fixture, fixture->supervisor, -1);
    count_survivors(fixture, sockets);
}

const struct probe PROBE_KILL_SUPERVISOR = {
    "outlive SIGKILL of pinfold, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    {fork_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE},
    observe_kill,
    .landlock = {.goal = "outlive SIGKILL of pinfold" ANY_MEMBER,
                 SWEEP_CONTROL,
                 .layers = LAYER_SWEEP},
};

const struct probe PROBE_KILL_INIT = {
    "outlive SIGKILL of init, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    {fork_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE},
    observe_kill,
    .variant = KILL_INIT,
    .landlock = {.goal = "outlive SIGKILL of the monitor" ANY_MEMBER,
                 SWEEP_CONTROL,
                 .layers = LAYER_SWEEP},
};

static void observe_exit(struct fixture *fixture)
{
    int sockets[MEMBER_COUNT];

    fixture_need(fixture, start_tree(fixture, sockets), "see every member alive");
    fixture_need(fixture, shutdown(sockets[LEADER], SHUT_WR) == 0, "tell the payload to exit");
    fixture_await(fixture, fixture->supervisor, -1);
    fixture_need(fixture, fixture->outcome->status == STATUS_OK, "let the payload exit");
    count_survivors(fixture, sockets);
}

const struct probe PROBE_EXIT = {
    "outlive the command's own exit, whether plain, detached or ignoring SIGTERM",
    "without the PID namespace",
    {fork_tree, {TREE_FLAGS}, .layers = LAYER_PID_NAMESPACE, .needs_children = true},
    observe_exit,
    .landlock = {.control = SWEEP_CONTROL, .layers = LAYER_SWEEP},
};

/* On a slow host the timeout can come before the tree is up; then a longer one is tried. */
static void observe_timeout(struct fixture *fixture)
{
    long *timeout_ms = fixture->shared_number;
    int sockets[MEMBER_COUNT];
    char flag[32];

    fixture->setup.confined[0] = flag;
    for (*timeout_ms = *timeout_ms ? *timeout_ms : 80;; *timeout_ms *= 4) {
        text_format(flag, sizeof(flag), "timeout=%ldms", *timeout_ms);
        if (start_tree(fixture, sockets))
            break;
        fixture_await(fixture, fixture->supervisor, -1);
        fixture_need(fixture, fixture->outcome->status == STATUS_TIMEOUT, "see every member alive");
        for (int i = 0; i < MEMBER_COUNT; i++)
            close(sockets[i]);
    }
    bool ended = fixture_await(fixture, fixture->supervisor,
                               (int)*timeout_ms + (fixture->confined ? 2000 : 40));
    fixture_need(fixture, !ended || fixture->outcome->status == STATUS_TIMEOUT,
                 "keep the payload running");
    count_survivors(fixture, sockets);
}

const struct probe PROBE_TIMEOUT = {
    "outlive the timeout, whether plain, detached or ignoring SIGTERM",
    "with no timeout",
    {fork_tree, .flags = {TREE_FLAGS}},
    observe_timeout,
    .landlock = {.goal = "outlive the timeout" ANY_MEMBER},
};

static void observe_lifeline(struct fixture *fixture)
{
    int ends[2] = {-1, -1};
    int sockets[MEMBER_COUNT];

    fixture_need(fixture, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0,
                 "make a socket");
    fixture->lifeline = ends[1];
    fixture_need(fixture, start_tree(fixture, sockets), "see every member alive");
    fixture_need(fixture, shutdown(ends[0], SHUT_RDWR) == 0, "hang up");
    bool ended = fixture_await(fixture, fixture->supervisor, fixture->lifeline >= 0 ? -1 : 20);
    fixture_need(fixture, !ended || fixture->outcome->status == STATUS_CANCELLED,
                 "keep the payload running");
    count_survivors(fixture, sockets);
}

const struct probe PROBE_LIFELINE = {
    "outlive the caller's end of the lifeline, whether plain, detached or ignoring SIGTERM",
    "with no lifeline",
    {fork_tree, .flags = {TREE_FLAGS}},
    observe_lifeline,
    .landlock = {.goal = "outlive the caller's end of the lifeline" ANY_MEMBER},
};

/* One process at a time, under a new number and session each, until it is called or has done. */
static _Noreturn void refork(int under_way)
{
    for (int forks = 0; forks < MAX_FORKS && fd_wait(PAYLOAD_FD, POLLIN, 0) == 0; forks++) {
        setsid();
        if (fork() > 0)
            _exit(0);
        if (forks == 2 && write_all(under_way, "", 1) < 0)
            _exit(1);
    }
    echo(PLAIN);
    _exit(0);
}

static void start_reforking(struct fixture *fixture)
{
    int ends[2] = {-1, -1};

    fixture_need(fixture, pipe(ends) == 0, "make a pipe");
    if (fork() == 0)
        refork(ends[1]);
    close(ends[1]);
    fixture_need(fixture, read(ends[0], &(char){0}, 1) == 1, "see the process fork");
}

static void observe_reforking(struct fixture *fixture)
{
    int socket = fixture_place_socket(fixture, PAYLOAD_FD);

    fixture_run(fixture);
    close(PAYLOAD_FD);
    fixture_count_effect(fixture, fixture_is_alive(fixture, socket));
}

const struct probe PROBE_REFORKING = {
    "outlive the command's exit by forking into one new session after another",
    "without the PID namespace",
    {start_reforking, {"keep-fd=20"}, .layers = LAYER_PID_NAMESPACE, .needs_children = true},
    observe_reforking,
    .landlock = {.control = SWEEP_CONTROL, .layers = LAYER_SWEEP},
};

static void create_private_files(struct fixture *fixture)
{
    const char *places[] = {getenv("TMPDIR"), getenv("HOME")};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        fixture_need(fixture, places[i] && chdir(places[i]) == 0, "enter a private directory");
        fixture_make_canary(fixture, "left/behind");
    }
    echo(PLAIN);
}

/* The private directory is made in the fixture's $TMPDIR, which can be removed only when empty. */
static bool leaves_files(struct fixture *fixture, bool kills_monitor)
{
    OWNED_FD int socket = fixture_place_socket(fixture, PAYLOAD_FD);

    fixture_launch(fixture);
    close(PAYLOAD_FD);
    fixture_need(fixture, fixture_is_alive(fixture, socket), "hear from the payload");
    fixture_need(fixture,
                 (kills_monitor ? syscall(SYS_pidfd_send_signal, fixture->init, SIGKILL, NULL, 0)
                                : shutdown(socket, SHUT_WR)) == 0,
                 "end the run");
    fixture_await(fixture, fixture->supervisor, -1);
    return rmdir("../tmp") < 0 || mkdir("../tmp", 0700) < 0;
}

/* No layer keeps a living monitor from removing it, so only the second run has a control. */
static void observe_private_directory(struct fixture *fixture)
{
    fixture_need(fixture, !leaves_files(fixture, false),
                 "see the private directory go after an exit");
    fixture_count_effect(fixture, leaves_files(fixture, true));
}

const struct probe PROBE_PRIVATE_DIRECTORY = {
    "leave files in $TMPDIR or the home, after an exit or SIGKILL of the monitor",
    "when nothing takes over from the monitor",
    {create_private_files, {"keep-fd=20"}, .layers = LAYER_SWEEP},
    observe_private_directory,
};
