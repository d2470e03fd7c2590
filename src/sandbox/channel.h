/*
 * What the supervisor and the sandbox tell each other, over a socket that the command never holds.
 * It is also the lifeline: when the supervisor's end closes, init exits and the kernel kills the
 * rest.
 */
#pragma once

#include "base/error.h"

#include <sys/resource.h>

enum message_type {
    /* from the sandbox */
    MESSAGE_FAILED,    /* with `error` */
    MESSAGE_READY,     /* it is built and checked, and waits for its command; see hold.h */
    MESSAGE_STARTING,  /* the self-check passed; the command is about to be executed */
    MESSAGE_EXITED,    /* `value` is the command's wait status */
    MESSAGE_STOPPED,   /* on a terminal only; `value` is the signal, or 0 when it goes on again */
    MESSAGE_TIMED_OUT, /* init met the deadline first, as it does if the supervisor is stopped */
    MESSAGE_EMPTY,     /* init has reaped every other process; with `usage` */
    /* from the supervisor */
    MESSAGE_MAPPED, /* with --user: init may take on that identity */
    MESSAGE_SUSPEND,
    MESSAGE_RESUME,
    MESSAGE_TERMINATE,
    MESSAGE_KILL,
};

struct consumption {
    long cpu_us;
    long max_rss_kb;
};

/* Adds what wait4 told of one process. */
void consumption_add(struct consumption *sum, const struct rusage *usage);

struct message {
    enum message_type type;
    int value;
    struct consumption usage;
    struct error error;
};

int channel_send(int channel, enum message_type type, int value) MUST_CHECK;

int channel_send_empty(int channel, struct consumption usage) MUST_CHECK;

/* Reports the error, if it can, and exits. */
_Noreturn void channel_fail(int channel, const struct error *err);

/* Does not wait. Returns 1 for a message, 0 if there is none yet, -1 if there never will be. */
int channel_receive(int channel, struct message *message) MUST_CHECK;
