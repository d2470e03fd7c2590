/*
 * The calls that the filter hands to the monitor. The command can change its memory and its
 * descriptors after the monitor has looked at them, so a call is let through only on what its
 * registers say, or if Landlock judges it. Otherwise the monitor makes the call itself, with its
 * own copies.
 */
#pragma once

#include "base/bpf.h"
#include "base/report.h"
#include "base/seccomp_notify.h"
#include "sandbox/spec.h"

/* A job, and all that it has started. */
struct mediator {
    const struct sandbox_spec *spec;
    const struct bpf_program *untraced; /* with a trace: the filter that it would have without */
    pid_t command;
    int listener;
    int reports; /* a socket to the supervisor, for denials */
    int set_up;  /* a socket that ends when the calls are no longer pinfold's own; then -1 */
};

/* Each function that handles a call returns 0 or an errno for the caller, or one of these. */
enum {
    CALL_ANSWERED = -1,
    CALL_LET_THROUGH = -2,
    CALL_LATER = -3, /* it would make the monitor wait, and is to be handled again */
    CALL_UNKNOWN = -4,
};

/* Returns false if the call is to be handled again later. */
bool mediate_call(struct mediator *mediator, const struct notification *notification);

/* These report a denial. They return `outcome`, or CALL_LATER while the supervisor is behind. */
int deny(const struct mediator *mediator, int outcome, struct report_header header,
         const char *target, const char *detail);
int deny_call(const struct mediator *mediator, int outcome, const char *call, const char *hint);

#define NAMESPACE_HINT "--backend namespace"

/* Answers with a copy of `fd`. `flags` may hold O_CLOEXEC. */
int answer_with(const struct notification *notification, int fd, int flags);

/* attributes.c */
int mediate_attribute(const struct mediator *mediator, const struct notification *notification);

/* processes.c */
int mediate_process(const struct mediator *mediator, const struct notification *notification);

/* redirect.c */
int mediate_redirect(const struct mediator *mediator, const struct notification *notification);

/* sockets.c */
int mediate_socket(const struct mediator *mediator, const struct notification *notification);

/* trace.c: reports what Landlock is about to refuse, and lets the call through. */
int mediate_trace(const struct mediator *mediator, const struct notification *notification);
