/* Calls that name another process, and that Landlock does not see. */
#include "sandbox/landlock/mediate.h"

#include "base/ptrace_guard.h"
#include "base/text.h"
#include "sandbox/landlock/process_tree.h"
#include "sandbox/linux/ruleset.h"
#include "sandbox/linux/seccomp.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IOPRIO_WHO_PROCESS 1
#define IOPRIO_WHO_PGRP 2
#define FIRST_SCHED_ATTR_SIZE 48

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
    if (mediator->spec->landlock_abi >= LANDLOCK_ABI_SCOPES)
        return thread == getpid() ? EPERM : kill(thread, 0) < 0 ? errno : 0;
    if (access(FORMAT(64, "/proc/%d/task/%d", mediator->command, thread), F_OK) == 0)
        return 0;
    return kill(thread, 0) < 0 ? errno : EPERM;
}

/* A group lies in one session, and the sandbox's sessions hold nothing else but the monitor. */
static int check_group(const struct mediator *mediator, pid_t group)
{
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

/* The arguments of a call, with the monitor's own copy of what one of them points to. */
struct own_call {
    unsigned long long args[4];
    uint32_t data[1024];
    struct rlimit old;
};

static int copy_argument(const struct notification *notification, struct own_call *call,
                         size_t number, size_t size)
{
    uint64_t address = notification->call.data.args[number];

    call->args[number] = address ? (uintptr_t)call->data : 0;
    return address ? notify_read(notification, address, call->data, size) : 0;
}

static int copy_arguments(const struct notification *notification, struct own_call *call)
{
    memcpy(call->args, notification->call.data.args, sizeof(call->args));
    switch (notification->call.data.nr) {
    case SYS_prlimit64:
        call->args[3] = (uintptr_t)&call->old;
        return copy_argument(notification, call, 2, sizeof(struct rlimit));
    case SYS_sched_setaffinity:
        call->args[1] = MIN((uint32_t)call->args[1], sizeof(call->data));
        return copy_argument(notification, call, 2, call->args[1]);
    case SYS_sched_setparam:
        return copy_argument(notification, call, 1, sizeof(struct sched_param));
    case SYS_sched_setscheduler:
        return copy_argument(notification, call, 2, sizeof(struct sched_param));
    case SYS_sched_setattr: {
        /* It starts with its size, where 0 stands for that of the first version. */
        if (copy_argument(notification, call, 1, sizeof(uint32_t)) < 0)
            return -1;
        uint32_t size = call->data[0] ? call->data[0] : FIRST_SCHED_ATTR_SIZE;
        errno = E2BIG;
        if (size > sizeof(call->data) || copy_argument(notification, call, 1, size) < 0)
            return -1;
        call->data[0] = size;
        return 0;
    }
    default:
        return 0;
    }
}

/*
 * A command could keep its own call waiting until the number had become a stranger's, so the
 * monitor makes the call, right after the check. The caller's own number cannot change hands.
 */
static int adjust(const struct mediator *mediator, const struct notification *notification,
                  pid_t target, bool is_group)
{
    const struct seccomp_data *asked = &notification->call.data;
    struct own_call call = {0};

    if (target == 0 || (!is_group && (target < 0 || target == (pid_t)notification->call.pid)))
        return CALL_LET_THROUGH;
    if (copy_arguments(notification, &call) < 0)
        return errno;
    int cause = is_group ? check_group(mediator, target) : check_thread(mediator, target);
    if (cause)
        return cause == EPERM ? refuse(mediator, notification) : cause;
    if (syscall(asked->nr, call.args[0], call.args[1], call.args[2], call.args[3]) < 0 ||
        (asked->nr == SYS_prlimit64 && asked->args[3] &&
         notify_write(notification, asked->args[3], &call.old, sizeof(call.old)) < 0))
        return errno;
    return 0;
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
    int first = (int)notification->call.data.args[0];
    int second = (int)notification->call.data.args[1];

    switch (notification->call.data.nr) {
    case SYS_ptrace:
        return trace_exit(mediator, notification);
    case SYS_setsid:
        return CALL_LET_THROUGH;
    case SYS_setpgid:
        return second == getpgrp() ? refuse(mediator, notification) : CALL_LET_THROUGH;
    case SYS_prlimit64:
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return adjust(mediator, notification, first, false);
    case SYS_setpriority:
        return first == PRIO_PROCESS || first == PRIO_PGRP
                   ? adjust(mediator, notification, second, first == PRIO_PGRP)
                   : refuse(mediator, notification);
    case SYS_ioprio_set:
        return first == IOPRIO_WHO_PROCESS || first == IOPRIO_WHO_PGRP
                   ? adjust(mediator, notification, second, first == IOPRIO_WHO_PGRP)
                   : refuse(mediator, notification);
    case SYS_kill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_tgkill:
    case SYS_tkill:
        return signals_itself(mediator, notification, first) ? CALL_LET_THROUGH
                                                             : refuse(mediator, notification);
    default:
        return CALL_UNKNOWN;
    }
}
