/*
 * The calls that the filter hands to the monitor. The command can change its memory after the
 * monitor has read it, so a call is let through only on what its registers say. If the memory
 * matters, the monitor makes the call itself, with its own copy.
 */
#pragma once

#include "base/ptrace_guard.h"
#include "base/seccomp_notify.h"
#include "sandbox/spec.h"

struct mediator {
    const struct sandbox_spec *spec;
    pid_t command;
    struct ptrace_guard *guard;
};

/* Answers one call. Fails if the listener is of no more use. */
int mediate_call(const struct mediator *mediator, int listener) MUST_CHECK;

/* attributes.c: returns false, without answering, for a call that is not one of its own. */
bool mediate_attribute(const struct mediator *mediator, const struct notification *notification);

/* sockets.c */
void mediate_socket(const struct mediator *mediator, const struct notification *notification);
void mediate_connect(const struct mediator *mediator, const struct notification *notification);
void mediate_socket_pair(const struct notification *notification);
