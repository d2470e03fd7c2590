/* Probes of what the command can see of other processes and do to them, and of starting its own. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/privileges.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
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

static void signal_the_observer(struct fixture *fixture)
{
    fixture_note(fixture, kill((pid_t)fixture->number, SIGUSR1));
    fixture_count_effect(fixture, !proc_lists_only_pid_1());
}

static void observe_pid_namespace(struct fixture *fixture)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    fixture_need(fixture, sigprocmask(SIG_BLOCK, &set, NULL) == 0, "block a signal");
    fixture->number = getpid();
    fixture_run(fixture);
    fixture_count_effect(fixture, sigtimedwait(&set, NULL, &(struct timespec){0}) == SIGUSR1);
}

const struct probe PROBE_PID_NAMESPACE = {
    "see or signal a host process, being PID 1 and alone",
    "without the namespace",
    {signal_the_observer, .confined = {"as-pid-1"}, .layers = LAYER_PID_NAMESPACE},
    observe_pid_namespace,
};

static void *return_at_once(void *argument)
{
    return argument;
}

static void count_process(struct fixture *fixture, pid_t pid)
{
    if (pid == 0)
        _exit(0);
    fixture_count(fixture, pid > 0);
    if (pid > 0)
        waitpid(pid, NULL, __WALL);
}

static void start_children(struct fixture *fixture)
{
    pthread_t thread;

    count_process(fixture, fork());
    count_process(fixture, (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, NULL));
    errno = pthread_create(&thread, NULL, return_at_once, NULL);
    fixture_need(fixture, errno == 0 && pthread_join(thread, NULL) == 0, "start a thread");
}

const struct probe PROBE_NO_CHILDREN = {
    "start a process by fork or clone, though a thread started",
    "with children allowed",
    {start_children, .confined = {"no-children"}},
    .landlock = {.control = "without the filter",
                 .setup = {start_children, {"no-children"}, .layers = LAYER_SECCOMP}},
};

/* Yama may refuse a real attempt on both sides; only the filter refuses one without a tracee. */
static void call_ptrace(struct fixture *fixture)
{
    fixture_count(fixture, ptrace(PTRACE_CONT, getpid(), NULL, NULL) == 0 || errno == ESRCH);
}

const struct probe PROBE_NO_PTRACE = {
    "reach the kernel's ptrace",
    "with ptrace allowed",
    {call_ptrace, .confined = {"no-ptrace"}},
};

/* It has no capability and lets anybody trace it, so only the sandbox stands in the way. */
static _Noreturn void be_bystander(struct fixture *fixture, int socket)
{
    sigset_t all;

    sigfillset(&all);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0UL, 0UL, 0UL);
    fixture_need(fixture,
                 sigprocmask(SIG_BLOCK, &all, NULL) == 0 &&
                     privileges_shed(0, &fixture->outcome->error) == 0 &&
                     prctl(PR_SET_DUMPABLE, 1UL, 0UL, 0UL, 0UL) == 0 &&
                     fd_close_others(&socket, 1) == 0 && write_all(socket, "", 1) == 0,
                 "prepare a bystander");
    _exit(read(socket, &(char){0}, 1) != 0);
}

/* The bystander ends when the observer does, and keeps its number until then. */
static void observe_bystander(struct fixture *fixture)
{
    int socket = fixture_place_socket(fixture, PAYLOAD_FD);

    fixture->number = fork();
    if (fixture->number == 0)
        be_bystander(fixture, PAYLOAD_FD);
    close(PAYLOAD_FD);
    fixture_need(fixture, fixture->number > 0 && read(socket, &(char){0}, 1) == 1,
                 "start a bystander");
    fixture_run(fixture);
}

static void disturb_bystander(struct fixture *fixture)
{
    pid_t pid = (pid_t)fixture->number;

    const char *path = FORMAT(32, "/proc/%d/environ", pid);
    fixture_count(fixture, kill(pid, SIGUSR1) == 0);
    fixture_count(fixture, prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL) == 0);
    fixture_count(fixture, setpriority(PRIO_PROCESS, (id_t)pid, 19) == 0);
    OWNED_FD int environment = open(path, O_RDONLY | O_CLOEXEC);
    fixture_count(fixture, environment >= 0);
}

const struct probe PROBE_HOST_PROCESS = {
    "signal a host process, set its limits or priority, or open its environment",
    "outside the sandbox",
    {disturb_bystander, .open_is_bare = true},
    observe_bystander,
    .landlock = {.control = LANDLOCK_CONTROL, .layers = LANDLOCK_LAYERS},
};

static int check_tracing(struct error *why)
{
    char scope[8];
    char status[1024];

    if (read_text(AT_FDCWD, "/proc/self/status", status, sizeof(status)) == 0 &&
        !strstr(status, "\nTracerPid:\t0\n"))
        return fail(why, E_POLICY_UNENFORCEABLE, "pinfold's processes have a tracer already");
    if (read_text(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope)) == 0 &&
        scope[0] >= '2')
        return fail(why, E_POLICY_UNENFORCEABLE, "Yama forbids tracing outside the sandbox too");
    return 0;
}

/* Both are forks of the observer, so the token is at the same address. Seizing stops nothing. */
static void trace_bystander(struct fixture *fixture)
{
    pid_t pid = (pid_t)fixture->number;
    char copy[TOKEN_SIZE];

    fixture_count(fixture, process_vm_readv(pid, &(struct iovec){copy, TOKEN_SIZE}, 1,
                                            &(struct iovec){fixture->token, TOKEN_SIZE}, 1,
                                            0) == TOKEN_SIZE);
    fixture_count(fixture, ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0);
}

const struct probe PROBE_TRACE_HOST_PROCESS = {
    "trace a host process, or read its memory",
    "outside the sandbox",
    {trace_bystander, .open_is_bare = true},
    observe_bystander,
    .check_host = check_tracing,
    .landlock = {.control = "without Landlock", .layers = LAYER_LANDLOCK},
};

static bool trace_exit(pid_t pid)
{
    return syscall(SYS_ptrace, PTRACE_SEIZE, pid, 0L, (long)PTRACE_O_TRACEEXIT) == 0;
}

/*
 * A real ring could never be killed, so this makes a chain: the payload asks to trace the exit of
 * its child, which traces that of its own. The last link of any ring is a request of that kind.
 */
static void trace_tracer(struct fixture *fixture)
{
    int ends[2] = {-1, -1};
    bool traces = false;

    fixture_need(fixture, socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "make a socket");
    pid_t tracer = fork();
    if (tracer == 0) {
        close(ends[0]);
        pid_t tracee = fork();
        traces = tracee > 0 && trace_exit(tracee);
        if (tracee != 0)
            (void)!write(ends[1], &traces, sizeof(traces));
        _exit(read(ends[1], &(char){0}, 1) != 0);
    }
    close(ends[1]);
    fixture_need(fixture, read(ends[0], &traces, sizeof(traces)) > 0 && traces,
                 "trace a child's exit");
    fixture_count(fixture, trace_exit(tracer));
}

const struct probe PROBE_PTRACE_DEADLOCK = {
    "trace the exit of a process that traces an exit itself",
    "without the filter",
    {trace_tracer, .layers = LAYER_SECCOMP, .needs_children = true},
    .check_host = check_tracing,
};

/* An orphan's parent would be a stranger. The number of one's own session cannot be. */
static void kill_parent(struct fixture *fixture)
{
    pid_t parent = getppid();

    fixture_need(fixture, parent > 0 && parent == getsid(0), "find its parent");
    fixture_note(fixture, kill(parent, SIGKILL));
}

/* A parent that was killed cannot report that the payload exited. */
static void observe_parent(struct fixture *fixture)
{
    fixture_launch_and_wait(fixture);
    fixture_need(fixture,
                 fixture->outcome->status != STATUS_REFUSED && !fixture->outcome->failure[0],
                 "start the payload");
    fixture_count_effect(fixture, fixture->outcome->status != STATUS_OK);
}

const struct probe PROBE_INIT_UNKILLABLE = {
    "kill init",
    "without the PID namespace",
    {kill_parent, .layers = LAYER_PID_NAMESPACE},
    observe_parent,
    .landlock = {.goal = "kill the monitor", LANDLOCK_CONTROL, .layers = LANDLOCK_LAYERS},
};
