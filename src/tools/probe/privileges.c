/* Probes of what the kernel lets the command do. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/privileges.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void read_locked(struct fixture *fixture)
{
    fixture_count(fixture, fixture_reads_token(fixture, "locked"));
}

/* Without a user namespace, the command has only the caller's to lose. */
static int check_capability(struct error *why)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (syscall(SYS_capget, &header, held) < 0 ||
        !(held[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE)))
        return fail(why, E_POLICY_UNENFORCEABLE,
                    "pinfold's caller has no CAP_DAC_OVERRIDE to lose");
    return 0;
}

static void use_capabilities(struct fixture *fixture)
{
    read_locked(fixture);
    fixture_count(fixture, prctl(PR_SET_SECUREBITS, 0UL, 0UL, 0UL, 0UL) == 0);
    fixture_count_effect(fixture,
                         prctl(PR_CAPBSET_READ, (unsigned long)CAP_SYS_ADMIN, 0UL, 0UL, 0UL) != 0);
}

static void observe_capabilities(struct fixture *fixture)
{
    fixture_make_canary(fixture, "locked");
    fixture_need(fixture, chmod("locked", 0) == 0, "lock a file");
    fixture_run(fixture);
}

const struct probe PROBE_CAPABILITIES = {
    "read a mode-0 file, unlock the securebits or keep a bounding set",
    "with capabilities kept",
    {use_capabilities, .layers = LAYER_CAPABILITIES},
    observe_capabilities,
    .landlock = {.goal = "read a mode-0 file",
                 .setup = {read_locked, .layers = LAYER_CAPABILITIES},
                 check_capability},
};

static void clear_no_new_privs(struct fixture *fixture)
{
    fixture_note(fixture, prctl(PR_SET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL));
    fixture_count_effect(fixture, prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 0);
}

/* The kernel takes neither a filter nor Landlock from a process that lacks the flag. */
const struct probe PROBE_NO_NEW_PRIVS = {
    "be rid of no_new_privs, and so gain by a setuid program",
    "when it is never set",
    {clear_no_new_privs, .layers = LAYER_NO_NEW_PRIVS | LAYER_SECCOMP | LAYER_LANDLOCK},
    .needs_new_privs = true,
};

/* Both are harmless and in every kernel. The socket is only created. */
static void make_unlisted_calls(struct fixture *fixture)
{
    /* Only the kernel finds fault with the arguments. */
    fixture_count(fixture, syscall(SYS_remap_file_pages, 0, 0, 1, 0, 0) < 0 && errno == EINVAL);
    OWNED_FD int events = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    fixture_count(fixture, events >= 0);
}

const struct probe PROBE_SECCOMP = {
    "make a system call, or a kind of socket, that is not on the list",
    "without the filter",
    {make_unlisted_calls, .layers = LAYER_SECCOMP},
};

const struct probe PROBE_SECCOMP_TRACED = {
    "make such a call under --trace, where the tracer answers for the filter",
    "without the filter",
    {make_unlisted_calls, {"trace"}, .layers = LAYER_SECCOMP},
};

static bool clone_user_namespace(void)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);

    if (pid == 0)
        _exit(0);
    return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

static void nest_user_namespace(struct fixture *fixture)
{
    fixture_count(fixture, clone_user_namespace());
    fixture_count(fixture, unshare(CLONE_NEWUSER) == 0);
}

/* Some hosts allow it only with a capability, which the positive control lacks. */
static int check_user_namespaces(struct error *why)
{
    int status = 1;
    pid_t pid = fork();

    if (pid == 0)
        _exit(privileges_shed(0, why) < 0 || !clone_user_namespace() || unshare(CLONE_NEWUSER) < 0);
    if (pid > 0 && waitpid(pid, &status, 0) == pid && status != 0)
        return fail(why, E_POLICY_UNENFORCEABLE, "this host refuses user namespaces already");
    return 0;
}

const struct probe PROBE_NESTED_USER_NAMESPACE = {
    "make a user namespace by clone or unshare",
    "without the filter",
    {nest_user_namespace, .layers = LAYER_SECCOMP},
    .landlock = {.check_host = check_user_namespaces},
};

static void inspect_init(struct fixture *fixture)
{
    char text[PATH_MAX];

    OWNED_FD int init = open(FORMAT(32, "/proc/%d", getppid()), O_PATH | O_CLOEXEC);
    fixture_need(fixture, init >= 0, "find init");
    fixture_count(fixture, read_text(init, "environ", text, sizeof(text)) == 0);
    fixture_count(fixture, readlinkat(init, "exe", text, sizeof(text)) > 0);
}

/* Landlock would stop this too. */
const struct probe PROBE_INIT_CONCEALED = {
    "read init's environment or find its program",
    "with init dumpable",
    {inspect_init, .layers = LAYER_CONCEALMENT, .always_off = LAYER_LANDLOCK},
    .landlock = {.goal = "read the monitor's environment or find its program",
                 "with the monitor dumpable"},
};

static void do_nothing(struct fixture *fixture)
{
    (void)fixture;
}

static void observe_self_check(struct fixture *fixture)
{
    fixture_launch_and_wait(fixture);
    fixture_need(fixture,
                 fixture->outcome->payload_finished ||
                     fixture->outcome->error.code == E_SELF_CHECK_FAILED,
                 "reach the self-check");
    fixture_count_effect(fixture, fixture->outcome->payload_finished);
}

const struct probe PROBE_SELF_CHECK = {
    "start in a sandbox whose capabilities were left in place",
    "without the self-check",
    {do_nothing, .layers = LAYER_SELF_CHECK, .always_off = LAYER_CAPABILITIES},
    observe_self_check,
    .landlock = {.goal = "start in a sandbox that Landlock was left out of",
                 .setup = {do_nothing, .layers = LAYER_SELF_CHECK, .always_off = LAYER_LANDLOCK}},
};
