/* The sandbox's own terminal. The command never holds the caller's; see runtime/terminal.h. */
#pragma once

#include "base/error.h"

#include <sys/ioctl.h>
#include <termios.h>

struct pty_request {
    bool is_wanted;
    bool replaces[3];
    struct termios settings; /* zeroed, for the kernel's own */
    struct winsize size;
};

/* A new, unattached /dev/pts. */
int pty_new_mount(void) MUST_CHECK;

/*
 * In init, as a session leader and before it forks: makes a terminal in `devpts` the controlling
 * one, and the streams that it replaces. Init leading the session is what lets Ctrl-Z work, since
 * the kernel does not stop a process group that has no parent in its session.
 */
int pty_open(const struct pty_request *request, int devpts, int job_channel,
             struct error *err) MUST_CHECK;

/* The same from /dev/ptmx, for any session leader. */
int pty_open_in_dev(const struct pty_request *request, int job_channel,
                    struct error *err) MUST_CHECK;

/* In the command's process: puts its group in the foreground. */
int pty_take_foreground(const struct pty_request *request, struct error *err) MUST_CHECK;
