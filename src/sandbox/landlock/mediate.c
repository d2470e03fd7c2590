#include "sandbox/landlock/mediate.h"

#include "base/text.h"
#include "sandbox/landlock/process_tree.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IOPRIO_WHO_PROCESS 1

static bool is_own_thread(const struct notification *notification, pid_t target)
{
    return target == 0 ||
           access(FORMAT(64, "/proc/%u/task/%d", notification->call.pid, target), F_OK) == 0;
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

/* A limit can kill, so prlimit gets only a number that cannot become a stranger's meanwhile. */
static bool stays_inside(const struct mediator *mediator, const struct notification *notification)
{
    int first = (int)notification->call.data.args[0];
    int second = (int)notification->call.data.args[1];

    switch (notification->call.data.nr) {
    case SYS_setsid:
        return true;
    case SYS_setpgid:
        return second != getpgrp();
    case SYS_prlimit64:
        return first == 0 || first == (pid_t)notification->call.pid;
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return is_own_thread(notification, first);
    case SYS_setpriority:
        return first == PRIO_PROCESS && is_own_thread(notification, second);
    case SYS_ioprio_set:
        return first == IOPRIO_WHO_PROCESS && is_own_thread(notification, second);
    case SYS_kill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_tgkill:
    case SYS_tkill:
        return signals_itself(mediator, notification, first);
    default:
        return false;
    }
}

static void answer(const struct mediator *mediator, const struct notification *notification)
{
    int call = notification->call.data.nr;

    if (call == SYS_socket)
        mediate_socket(mediator, notification);
    else if (call == SYS_connect)
        mediate_connect(mediator, notification);
    else if (call == SYS_socketpair)
        mediate_socket_pair(notification);
    else if (call == SYS_ptrace && tree_descends_from((pid_t)notification->call.data.args[1],
                                                      (pid_t)notification->call.pid))
        ptrace_guard_answer(mediator->guard, notification);
    else if (stays_inside(mediator, notification))
        notify_let_through(notification);
    else if (!mediate_attribute(mediator, notification))
        notify_answer(notification, EPERM);
}

int mediate_call(const struct mediator *mediator, int listener)
{
    struct notification notification;

    if (notify_receive(listener, &notification) < 0)
        return errno == ENOENT || errno == EINTR ? 0 : -1;
    answer(mediator, &notification);
    return 0;
}
