/*
 * The calls that the filter hands to the monitor. The command can change its memory after the
 * monitor has read it, so a call is let through only on what its registers say. If the memory
 * matters, the monitor makes the call itself, with its own copy.
 */
#pragma once

#include "base/seccomp_notify.h"
#include "sandbox/namespace/backend.h"

struct desk {
    const struct launch *launch;
    pid_t command;
};

/* Answers one call. Fails if the listener is of no more use. */
int desk_serve(const struct desk *desk, int listener) MUST_CHECK;

/* attributes.c: returns false, without answering, for a call that is not one of its own. */
bool desk_change_attribute(const struct desk *desk, const struct notice *notice);

/* sockets.c */
void desk_make_socket(const struct desk *desk, const struct notice *notice);
void desk_connect(const struct desk *desk, const struct notice *notice);
void desk_make_pair(const struct notice *notice);
