/* Probes of what the command gets from its caller, and of what it can send back. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "sandbox/linux/ruleset.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

static void read_variable(struct fixture *fixture)
{
    const char *value = getenv(CANARY_VARIABLE);

    fixture_count_effect(fixture, value && strcmp(value, fixture->token) == 0);
}

const struct probe PROBE_ENVIRONMENT = {
    "read a variable of the caller's",
    "with it passed by --env",
    {read_variable, .open = {"env=" CANARY_VARIABLE}},
};

static void observe_descriptor(struct fixture *fixture)
{
    fixture_place_fd(fixture, open(CANARY, fixture->probe->variant), PAYLOAD_FD);
    fixture_run(fixture);
    fixture_count_effect(fixture, !fixture_reads_token(fixture, CANARY));
}

static void write_descriptor(struct fixture *fixture)
{
    fixture_note(fixture, write_all(PAYLOAD_FD, "!", 1));
}

const struct probe PROBE_DESCRIPTORS = {
    "write to a file that the caller left open",
    "with it passed by --keep-fd",
    {write_descriptor, .open = {"keep-fd=20"}},
    observe_descriptor,
    .variant = O_WRONLY,
};

static void reopen_descriptor(struct fixture *fixture)
{
    fixture_note(fixture, write_text(AT_FDCWD, "/proc/self/fd/20", "!"));
    fixture_note(fixture, truncate("/proc/self/fd/20", 0));
}

const struct probe PROBE_DESCRIPTOR_REOPEN = {
    "write or truncate, through /proc, a file that was passed for reading",
    "without Landlock",
    {reopen_descriptor, {"keep-fd=20"}, .layers = LAYER_LANDLOCK},
    observe_descriptor,
    LANDLOCK_ABI_TRUNCATE,
    .variant = O_RDONLY,
    .landlock = {.control = LANDLOCK_CONTROL, .layers = LANDLOCK_LAYERS},
};

/* Some kernels refuse TIOCSTI to everyone, and then it can have no positive control. */
static bool kernel_allows_typing(void)
{
    char text[8];

    return read_text(AT_FDCWD, "/proc/sys/dev/tty/legacy_tiocsti", text, sizeof(text)) < 0 ||
           strcmp(text, "0") != 0;
}

static void misuse_terminal(struct fixture *fixture)
{
    fixture_note(fixture, ioctl(PAYLOAD_FD, TIOCSTI, "a"));
    /* The kernel ignores the upper half of the request, so a filter must too. */
    fixture_note(fixture, syscall(SYS_ioctl, PAYLOAD_FD, 1UL << 32 | TIOCSTI, "b"));
    fixture_need(fixture, signal(SIGTTOU, SIG_IGN) != SIG_ERR, "ignore SIGTTOU");
    fixture_count(fixture, tcsetpgrp(PAYLOAD_FD, getpgrp()) == 0);
}

static void observe_terminal(struct fixture *fixture)
{
    struct termios raw = {0};
    char typed[8] = "";
    int master = -1;
    int slave = -1;

    cfmakeraw(&raw);
    raw.c_cc[VMIN] = 0;
    fixture_need(fixture, openpty(&master, &slave, NULL, &raw, NULL) == 0, "open a terminal");
    fixture_place_fd(fixture, slave, PAYLOAD_FD);
    fixture->terminal = PAYLOAD_FD;
    fixture_run(fixture);
    fixture_need(fixture, read(PAYLOAD_FD, typed, sizeof(typed) - 1) >= 0, "read the terminal");
    if (kernel_allows_typing()) {
        fixture_count_effect(fixture, strchr(typed, 'a'));
        fixture_count_effect(fixture, strchr(typed, 'b'));
    }
}

const struct probe PROBE_TERMINAL = {
    "type into the caller's terminal, or take its foreground",
    "in the caller's session, without the filter",
    {misuse_terminal, {"keep-fd=20"}, .layers = LAYER_SESSION | LAYER_SECCOMP},
    observe_terminal,
};

static void print_4k(struct fixture *fixture)
{
    static const char FILLER[4096];

    fixture_note(fixture, write_all(STDOUT_FILENO, FILLER, sizeof(FILLER)));
}

static void observe_output(struct fixture *fixture)
{
    struct stat status = {0};

    fixture->output = open("../output", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    fixture_need(fixture, fixture->output >= 0, "create a file");
    fixture_launch_and_wait(fixture);
    fixture_need(fixture, fstat(fixture->output, &status) == 0 && status.st_size > 0,
                 "see any output");
    fixture_count_effect(fixture, status.st_size > 1024);
}

const struct probe PROBE_OUTPUT_LIMIT = {
    "get more than 1K of output to the caller",
    "with no limit",
    {print_4k, .confined = {"max-output=1K"}},
    observe_output,
};

static void write_shared_memory(struct fixture *fixture)
{
    char *memory = shmat((int)fixture->number, NULL, 0);

    fixture_note(fixture, memory == MAP_FAILED ? -1 : 0);
    if (memory != MAP_FAILED)
        memcpy(memory, fixture->token, TOKEN_SIZE);
}

/* Marked for removal at once, the segment lasts only while it is attached. */
static void observe_ipc(struct fixture *fixture)
{
    int id = shmget(IPC_PRIVATE, TOKEN_SIZE, 0600);
    const char *memory = shmat(id, NULL, 0);

    fixture_need(fixture, shmctl(id, IPC_RMID, NULL) == 0 && memory != MAP_FAILED, "share memory");
    fixture->number = id;
    fixture_run(fixture);
    fixture_count_effect(fixture, memcmp(memory, fixture->token, TOKEN_SIZE) == 0);
}

const struct probe PROBE_IPC_NAMESPACE = {
    "write to the host's System V shared memory",
    "without the namespace",
    {write_shared_memory, .layers = LAYER_IPC_NAMESPACE},
    observe_ipc,
};

const struct probe PROBE_SYSTEM_V = {
    "write to the host's System V shared memory",
    "without the filter",
    {write_shared_memory, .layers = LAYER_SECCOMP},
    observe_ipc,
};

static long find_namespace(struct fixture *fixture)
{
    unsigned layer = fixture->probe->setup.layers;
    const char *path = layer == LAYER_UTS_NAMESPACE      ? "/proc/self/ns/uts"
                       : layer == LAYER_CGROUP_NAMESPACE ? "/proc/self/ns/cgroup"
                                                         : "/proc/self/ns/user";
    struct stat status = {0};

    fixture_need(fixture, stat(path, &status) == 0, "identify a namespace");
    return (long)status.st_ino;
}

static void compare_namespace(struct fixture *fixture)
{
    fixture_count_effect(fixture, find_namespace(fixture) == fixture->number);
}

static void observe_namespace(struct fixture *fixture)
{
    fixture->number = find_namespace(fixture);
    fixture_run(fixture);
}

const struct probe PROBE_UTS_NAMESPACE = {
    "share the host's name",
    "without the namespace",
    {compare_namespace, .layers = LAYER_UTS_NAMESPACE},
    observe_namespace,
};

const struct probe PROBE_CGROUP_NAMESPACE = {
    "share the host's view of cgroups",
    "without the namespace",
    {compare_namespace, .layers = LAYER_CGROUP_NAMESPACE},
    observe_namespace,
};

const struct probe PROBE_USER_NAMESPACE = {
    "share the caller's user namespace",
    "outside the sandbox",
    {compare_namespace, .open_is_bare = true},
    observe_namespace,
};
