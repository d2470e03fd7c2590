/* Calls that name another process, and that Landlock does not see. */
#include "sandbox/landlock/mediate.h"

#include "base/ptrace_guard.h"
#include "base/text.h"
#include "sandbox/landlock/process_tree.h"
#include "sandbox/linux/ruleset.h"
#include "sandbox/linux/seccomp.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IOPRIO_WHO_PROCESS 1
#define IOPRIO_WHO_PGRP 2

static int refuse(const struct mediator *mediator, const struct notification *notification)
{
    struct span name = seccomp_call_name(notification->call.data.nr);

    return deny_call(mediator, EPERM,
                     FORMAT(96, "%.*s on a process outside the sandbox", (int)name.size, name.data),
                     "no flag allows it");
}

/*
 * The monitor's scope lets it signal just the sandbox and itself. Without scopes, the command is
 * one process. Returns 0, EPERM or ESRCH.
 */
static int check_thread(const struct mediator *mediator, pid_t thread)
{
    if (thread <= 0)
        return 0;
    if (mediator->spec->landlock_abi >= LANDLOCK_ABI_SCOPES)
        return thread == getpid() ? EPERM : kill(thread, 0) < 0 ? errno : 0;
    if (access(FORMAT(64, "/proc/%d/task/%d", mediator->command, thread), F_OK) == 0)
        return 0;
    return kill(thread, 0) < 0 ? errno : EPERM;
}

/* A group lies in one session, and the sandbox's sessions hold nothing else but the monitor. */
static int check_group(const struct mediator *mediator, pid_t group)
{
    if (group == 0)
        return 0;
    if (mediator->spec->landlock_abi < LANDLOCK_ABI_SCOPES)
        return group == mediator->command ? 0 : EPERM;
    return group <= 1 || group == getpgrp() ? EPERM : kill(-group, 0) < 0 ? errno : 0;
}

/* Only before Landlock ABI 6, where the command is one process, and alone in its group. */
static bool signals_itself(const struct mediator *mediator, const struct notification *notification,
                           pid_t target)
{
    int call = notification->call.data.nr;

    return target == mediator->command ||
           (call == SYS_tkill && target == (pid_t)notification->call.pid) ||
           (call == SYS_kill && (target == 0 || target == -mediator->command));
}

/*
 * A limit can kill. A command could keep its own call waiting until the number had become a
 * stranger's, so the monitor makes the call, right after the check.
 */
static int limit(const struct mediator *mediator, const struct notification *notification)
{
    const unsigned long long *args = notification->call.data.args;
    pid_t target = (pid_t)args[0];
    struct rlimit wanted;
    struct rlimit old;

    if (target <= 0 || target == (pid_t)notification->call.pid)
        return CALL_LET_THROUGH;
    if (args[2] && notify_read(notification, args[2], &wanted, sizeof(wanted)) < 0)
        return errno;
    int cause = check_thread(mediator, target);
    if (cause)
        return cause == EPERM ? refuse(mediator, notification) : cause;
    if (syscall(SYS_prlimit64, target, (int)args[1], args[2] ? &wanted : NULL, &old) < 0 ||
        (args[3] && notify_write(notification, args[3], &old, sizeof(old)) < 0))
        return errno;
    return 0;
}

/* Returns 0 if the call stays inside the sandbox. */
static int check_target(const struct mediator *mediator, const struct notification *notification)
{
    int first = (int)notification->call.data.args[0];
    int second = (int)notification->call.data.args[1];

    switch (notification->call.data.nr) {
    case SYS_setsid:
        return 0;
    case SYS_setpgid:
        return second == getpgrp() ? EPERM : 0;
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return check_thread(mediator, first);
    case SYS_setpriority:
        return first == PRIO_PROCESS ? check_thread(mediator, second)
               : first == PRIO_PGRP  ? check_group(mediator, second)
                                     : EPERM;
    case SYS_ioprio_set:
        return first == IOPRIO_WHO_PROCESS ? check_thread(mediator, second)
               : first == IOPRIO_WHO_PGRP  ? check_group(mediator, second)
                                           : EPERM;
    case SYS_kill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_tgkill:
    case SYS_tkill:
        return signals_itself(mediator, notification, first) ? 0 : EPERM;
    default:
        return CALL_UNKNOWN;
    }
}

static int trace_exit(const struct mediator *mediator, const struct notification *notification)
{
    static struct ptrace_guard guard;

    if (!tree_descends_from((pid_t)notification->call.data.args[1], (pid_t)notification->call.pid))
        return deny_call(mediator, EPERM, "ptrace of the exit of a process that is no descendant",
                         NAMESPACE_HINT);
    guard.shares_numbers = true;
    ptrace_guard_answer(&guard, notification);
    return CALL_ANSWERED;
}

int mediate_process(const struct mediator *mediator, const struct notification *notification)
{
    if (notification->call.data.nr == SYS_prlimit64)
        return limit(mediator, notification);
    if (notification->call.data.nr == SYS_ptrace)
        return trace_exit(mediator, notification);
    int cause = check_target(mediator, notification);

    return cause == EPERM ? refuse(mediator, notification) : cause ? cause : CALL_LET_THROUGH;
}
