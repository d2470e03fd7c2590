/*
 * Keeps tracers from waiting for each other's exit.
 *
 * With PTRACE_O_TRACEEXIT, an exiting thread stops until its tracer resumes it or is gone, and the
 * kernel drops any signal for a process that is exiting. Threads that trace each other in a ring
 * can therefore never be killed, and a ring cannot be undone from outside. So the filter hands each
 * request for that option to a listener, which refuses it if the target has made one before.
 *
 * Then a tracee's first request always comes later than its tracer's, and no ring can be in such an
 * order. That holds too for a tracee that inherits the option, or that is given the target's number
 * between the answer and the call, since either is born after the tracer's request. Nothing here
 * depends on who is whose parent, or on when a call that was let through takes effect.
 */
#pragma once

#include "base/seccomp_notify.h"

#include <sys/types.h>

#define PTRACE_GUARD_MAX_TRACERS 256

/* A thread that has asked for the option. If it calls execve, it takes its process's number. */
struct exit_tracer {
    pid_t thread;
    pid_t process;
    int pidfd;
};

/* One for each sandbox. It starts zeroed. */
struct ptrace_guard {
    /*
     * The listener and its /proc number processes as the command does. Otherwise any target could
     * be any tracer, so only one process at a time may ask, and only with its first thread.
     */
    bool shares_numbers;
    size_t count;
    struct exit_tracer tracers[PTRACE_GUARD_MAX_TRACERS];
};

/* Lets a call of ptrace through, and counts its caller as a tracer; or fails it with EPERM. */
void ptrace_guard_answer(struct ptrace_guard *guard, const struct notification *notification);
