/*
 * Where a named session listens: an abstract unix socket. It is in no file system, so no grant can
 * show it, and it goes when its process does. Anyone in the network namespace can take such an
 * address or connect to it, so each side checks the other.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* With 16 hexadecimal digits, the name of a fork that was given none. */
#define SESSION_FORK_PREFIX "fork-"

#define SESSION_MAX_NAME 64

/* These return a descriptor that does not block, or -1. */
int session_listen(const char *name, struct error *err) MUST_CHECK;
int session_connect(const char *name, struct error *err) MUST_CHECK;

/* Whether the other end is this user's, and confined no more and no less than this process. */
bool session_trusts_peer(int socket);

/* Appends the names that may be this user's sessions. */
int session_list_names(struct arena *arena, struct strings *names, struct error *err) MUST_CHECK;
