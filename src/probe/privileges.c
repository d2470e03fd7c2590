/* Probes of what the kernel lets the command do. */
#include "probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"
#include "confine/privileges.h"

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

static void read_locked(struct lab *lab)
{
    lab_count(lab, lab_reads_token(lab, "locked"));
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

static void use_capabilities(struct lab *lab)
{
    read_locked(lab);
    lab_count(lab, prctl(PR_SET_SECUREBITS, 0UL, 0UL, 0UL, 0UL) == 0);
    lab_count_effect(lab, prctl(PR_CAPBSET_READ, (unsigned long)CAP_SYS_ADMIN, 0UL, 0UL, 0UL) != 0);
}

static void observe_capabilities(struct lab *lab)
{
    lab_make_canary(lab, "locked");
    lab_need(lab, chmod("locked", 0) == 0, "lock a file");
    lab_run(lab);
}

const struct probe PROBE_CAPABILITIES = {
    "capabilities",
    "read a mode-0 file, unlock the securebits or keep a bounding set",
    "with capabilities kept",
    observe_capabilities,
    {use_capabilities, .layers = LAYER_CAPABILITIES},
    .landlock = {.goal = "read a mode-0 file",
                 .setup = {read_locked, .layers = LAYER_CAPABILITIES},
                 check_capability},
};

static void clear_no_new_privs(struct lab *lab)
{
    lab_note(lab, prctl(PR_SET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL));
    lab_count_effect(lab, prctl(PR_GET_NO_NEW_PRIVS, 0UL, 0UL, 0UL, 0UL) == 0);
}

/* The kernel takes neither a filter nor Landlock from a process that lacks the flag. */
const struct probe PROBE_NO_NEW_PRIVS = {
    "no-new-privs",
    "be rid of no_new_privs, and so gain by a setuid program",
    "when it is never set",
    lab_run,
    {clear_no_new_privs, .layers = LAYER_NO_NEW_PRIVS | LAYER_SECCOMP | LAYER_LANDLOCK},
    .needs_new_privs = true,
};

/* Both are harmless and in every kernel. The socket is only created. */
static void make_unlisted_calls(struct lab *lab)
{
    OWNED_FD int file = open_resolved(AT_FDCWD, ".", O_PATH, 0);
    lab_count(lab, file >= 0);
    OWNED_FD int events = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    lab_count(lab, events >= 0);
}

const struct probe PROBE_SECCOMP = {
    "seccomp",
    "make a system call, or a kind of socket, that is not on the list",
    "without the filter",
    lab_run,
    {make_unlisted_calls, .layers = LAYER_SECCOMP},
};

const struct probe PROBE_SECCOMP_TRACED = {
    "seccomp:traced",
    "make such a call under --trace, where the tracer answers for the filter",
    "without the filter",
    lab_run,
    {make_unlisted_calls, {"trace"}, .layers = LAYER_SECCOMP},
};

static bool clone_user_namespace(void)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);

    if (pid == 0)
        _exit(0);
    return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

static void nest_user_namespace(struct lab *lab)
{
    lab_count(lab, clone_user_namespace());
    lab_count(lab, unshare(CLONE_NEWUSER) == 0);
}

/* Some hosts allow it only with a capability, which the positive control lacks. */
static int check_user_namespaces(struct error *why)
{
    int status = 1;
    pid_t pid = fork();

    if (pid == 0)
        _exit(privileges_shed(why) < 0 || !clone_user_namespace() || unshare(CLONE_NEWUSER) < 0);
    if (pid > 0 && waitpid(pid, &status, 0) == pid && status != 0)
        return fail(why, E_POLICY_UNENFORCEABLE, "this host refuses user namespaces already");
    return 0;
}

const struct probe PROBE_NESTED_USER_NAMESPACE = {
    "nested-user-namespace",
    "make a user namespace by clone or unshare",
    "without the filter",
    lab_run,
    {nest_user_namespace, .layers = LAYER_SECCOMP},
    .landlock = {.check_host = check_user_namespaces},
};

static void inspect_init(struct lab *lab)
{
    char path[32] = "";
    char text[PATH_MAX];

    text_append(path, sizeof(path), "/proc/%d", getppid());
    OWNED_FD int init = open(path, O_PATH | O_CLOEXEC);
    lab_need(lab, init >= 0, "find init");
    lab_count(lab, read_text(init, "environ", text, sizeof(text)) == 0);
    lab_count(lab, readlinkat(init, "exe", text, sizeof(text)) > 0);
}

/* Landlock would stop this too. */
const struct probe PROBE_INIT_CONCEALED = {
    "init-concealed",
    "read init's environment or find its program",
    "with init dumpable",
    lab_run,
    {inspect_init, .layers = LAYER_CONCEALMENT, .always_off = LAYER_LANDLOCK},
    .landlock = {.goal = "read the warden's environment or find its program",
                 "with the warden dumpable"},
};

static void do_nothing(struct lab *lab)
{
    (void)lab;
}

static void observe_self_check(struct lab *lab)
{
    lab_launch(lab, &lab->probe->setup);
    lab_await(lab, lab->supervisor, -1);
    errno = 0;
    lab_need(lab, lab->tally->payload_finished || lab->tally->error.code == E_SELF_CHECK_FAILED,
             "reach the self-check");
    lab_count_effect(lab, lab->tally->payload_finished);
}

const struct probe PROBE_SELF_CHECK = {
    "self-check",
    "start in a sandbox whose capabilities were left in place",
    "without the self-check",
    observe_self_check,
    {do_nothing, .layers = LAYER_SELF_CHECK, .always_off = LAYER_CAPABILITIES},
    .landlock = {.goal = "start in a sandbox that Landlock was left out of",
                 .setup = {do_nothing, .layers = LAYER_SELF_CHECK, .always_off = LAYER_LANDLOCK}},
};
