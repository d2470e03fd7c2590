#include "base/ptrace_guard.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/process.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A pidfd becomes readable when the last thread of its process has let go of its tracees. */
static int forget_ended(struct ptrace_guard *guard)
{
    for (size_t i = guard->count; i-- > 0;) {
        int has_ended = fd_wait(guard->tracers[i].pidfd, POLLIN, 0);
        if (has_ended < 0)
            return -1;
        if (!has_ended)
            continue;
        close(guard->tracers[i].pidfd);
        guard->tracers[i] = guard->tracers[--guard->count];
    }
    return 0;
}

static bool may_target(const struct ptrace_guard *guard, const struct notification *notification,
                       const struct exit_tracer *tracer)
{
    pid_t target = (pid_t)notification->call.data.args[1];

    return guard->shares_numbers ? target == tracer->thread || target == tracer->process
                                 : (pid_t)notification->call.pid != tracer->thread;
}

/* pidfd_open takes only a process's first thread. */
static bool remember(struct ptrace_guard *guard, const struct notification *notification)
{
    pid_t thread = (pid_t)notification->call.pid;
    pid_t process = guard->shares_numbers ? process_read_status(thread, "\nTgid:") : thread;
    OWNED_FD int pidfd = (int)syscall(SYS_pidfd_open, process, 0);

    if (pidfd < 0 || !notify_is_pending(notification))
        return false;
    for (size_t i = 0; i < guard->count; i++)
        if (guard->tracers[i].thread == thread && guard->tracers[i].process == process)
            return true;
    if (guard->count == COUNT_OF(guard->tracers))
        return false;
    guard->tracers[guard->count++] = (struct exit_tracer){thread, process, fd_take(&pidfd)};
    return true;
}

static bool admit(struct ptrace_guard *guard, const struct notification *notification)
{
    if (forget_ended(guard) < 0)
        return false;
    for (size_t i = 0; i < guard->count; i++)
        if (may_target(guard, notification, &guard->tracers[i]))
            return false;
    return remember(guard, notification);
}

void ptrace_guard_answer(struct ptrace_guard *guard, const struct notification *notification)
{
    if (admit(guard, notification))
        notify_let_through(notification);
    else
        notify_answer(notification, EPERM);
}
