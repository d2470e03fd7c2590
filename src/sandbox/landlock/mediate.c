#include "sandbox/landlock/mediate.h"

#include "base/text.h"
#include "sandbox/landlock/process_tree.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IOPRIO_WHO_PROCESS 1

static bool is_own_thread(const struct notice *notice, pid_t target)
{
    char path[64] = "";

    text_append(path, sizeof(path), "/proc/%u/task/%d", notice->call.pid, target);
    return target == 0 || access(path, F_OK) == 0;
}

/* Only before Landlock ABI 6, where the command is one process, and alone in its group. */
static bool signals_itself(const struct desk *desk, const struct notice *notice, pid_t target)
{
    int call = notice->call.data.nr;

    return target == desk->command || (call == SYS_tkill && target == (pid_t)notice->call.pid) ||
           (call == SYS_kill && (target == 0 || target == -desk->command));
}

/* A limit can kill, so prlimit gets only a number that cannot become a stranger's meanwhile. */
static bool stays_inside(const struct desk *desk, const struct notice *notice)
{
    int first = (int)notice->call.data.args[0];
    int second = (int)notice->call.data.args[1];

    switch (notice->call.data.nr) {
    case SYS_setsid:
        return true;
    case SYS_setpgid:
        return second != getpgrp();
    case SYS_ptrace:
        return tree_descends_from(second, (pid_t)notice->call.pid);
    case SYS_prlimit64:
        return first == 0 || first == (pid_t)notice->call.pid;
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
        return is_own_thread(notice, first);
    case SYS_setpriority:
        return first == PRIO_PROCESS && is_own_thread(notice, second);
    case SYS_ioprio_set:
        return first == IOPRIO_WHO_PROCESS && is_own_thread(notice, second);
    case SYS_kill:
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
    case SYS_tgkill:
    case SYS_tkill:
        return signals_itself(desk, notice, first);
    default:
        return false;
    }
}

static void answer(const struct desk *desk, const struct notice *notice)
{
    int call = notice->call.data.nr;

    if (call == SYS_socket)
        desk_make_socket(desk, notice);
    else if (call == SYS_connect)
        desk_connect(desk, notice);
    else if (call == SYS_socketpair)
        desk_make_pair(notice);
    else if (stays_inside(desk, notice))
        notify_let_through(notice);
    else if (!desk_change_attribute(desk, notice))
        notify_answer(notice, EPERM);
}

int desk_serve(const struct desk *desk, int listener)
{
    struct notice notice;

    if (notify_receive(listener, &notice) < 0)
        return errno == ENOENT || errno == EINTR ? 0 : -1;
    answer(desk, &notice);
    return 0;
}
