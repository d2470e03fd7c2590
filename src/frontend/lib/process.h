/* One pinfold process, as its host sees it. */
#pragma once

#include "frontend/lib/result.h"

#include <stdatomic.h>

/* A descriptor that it does not have is -1. */
struct pinfold_process {
    enum job job;
    pid_t owner;
    int pidfd;
    int ready;       /* always readable: stands in for the pidfd if there is none */
    int streams[3];  /* the host's ends */
    int report;      /* a file in memory, for the result */
    int diagnostics; /* another, for pinfold's stderr where that is not the command's */
    atomic_bool cancelled;
    struct error error; /* why it did not start */
};

/* One that has not started, or NULL. */
struct pinfold_process *process_new(enum job job) MUST_CHECK;
