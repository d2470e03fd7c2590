/*
 * The egress broker stays outside the sandbox's network namespace, and asks for sockets that are
 * made inside: a socket stays in the namespace in which it was made. Failures set errno.
 */
#pragma once

#include "base/macros.h"

/* One byte. Each but the last is answered with a descriptor or an errno. */
enum socket_kind {
    SOCKET_TCP4,
    SOCKET_TCP6,
    SOCKET_NAME_STUB, /* UDP, and bound; this and the next two need a capability, so only set-up has
                         them */
    SOCKET_RAW4,
    SOCKET_RAW6,
    SOCKET_NO_MORE,
};

/* Inside. */
int socket_make(enum socket_kind kind) MUST_CHECK;

/* In the broker. */
int socket_request(int sandbox, enum socket_kind kind) MUST_CHECK;

/* Answers one request. Returns 1 if more may come, 0 after SOCKET_NO_MORE, -1 if it is gone. */
int socket_request_answer(int broker, int send_flags) MUST_CHECK;
