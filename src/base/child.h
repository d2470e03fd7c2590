/* The one way in which pinfold starts a process. The caller has a single thread. */
#pragma once

#include "base/macros.h"

#include <sys/resource.h>
#include <sys/types.h>

struct child {
    pid_t pid;  /* 0 if there is none, or it has been reaped */
    int pidfd;  /* readable once it has ended */
    int socket; /* SOCK_SEQPACKET, between the two; each sees it end when the other goes */
};

#define CHILD_NONE ((struct child){0, -1, -1})

/*
 * Like fork, into the new namespaces that the CLONE_NEW flags name. In the child it returns 0, and
 * only `socket` is set. Sets errno if it fails.
 */
pid_t child_start(struct child *child, unsigned long namespaces) MUST_CHECK;

/* Until it is reaped, its number is still its own. Afterwards this does nothing. */
void child_signal(const struct child *child, int number);

/* Waits for it to end, and returns its wait status. `usage` may be NULL. */
int child_reap(struct child *child, struct rusage *usage);

/* Closes the descriptors, and leaves the process alone. */
void child_close(struct child *child);
