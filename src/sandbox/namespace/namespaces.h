/* Making the namespaces, and giving them their first settings. */
#pragma once

#include "base/host.h"

#include <sys/types.h>

/* Like fork, into new user and mount namespaces, and those of the CLONE_NEW flags in `more`. */
pid_t namespaces_clone(unsigned long more, int *pidfd, struct error *err) MUST_CHECK;

/* Like fork; with `own_pids` the child is PID 1 of a namespace nested in the caller's. */
pid_t namespaces_fork(bool own_pids, struct error *err) MUST_CHECK;

/* Like fork, with a pidfd and no new namespace. */
pid_t namespaces_clone_plain(int *pidfd) MUST_CHECK;

/* Maps these ids, and no others, to themselves, for the process `pid` or, with 0, this one. */
int namespaces_map_identity(pid_t pid, struct identity identity, struct error *err) MUST_CHECK;

/* Moves into a new network namespace with its loopback up, and returns a descriptor for it. */
int namespaces_make_network(struct error *err) MUST_CHECK;

/* Like fail_setup, for a step that a host may forbid: if it did, the backend is unavailable. */
#define fail_privileged(err, ...) (error_set_errno(err, privileged_failure_code(), __VA_ARGS__), -1)
enum error_code privileged_failure_code(void);
