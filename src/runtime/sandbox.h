/* A run's life, from its launch until nothing of it is left. */
#pragma once

#include "runtime/result.h"
#include "sandbox/namespace/backend.h"

/* Where a tool writes its answer. */
#define ANSWER_FD 3

/* What the caller wants of the supervisor. A descriptor here is above 2, or 0 for none. */
struct orders {
    bool capture;
    int lifeline; /* the run is killed once this is readable or hung up */
    int answer;   /* a pipe from the command, to be captured as a third stream; it is taken over */

    /* While the lifeline is only readable, the run is cancelled with its grace time. */
    bool cancels_gently;
    void *context;
    /*
     * If not NULL, the sandbox is built first, and this then waits for its command, and sets the
     * policy's timeout. If it returns NULL, with an error in the result, the sandbox is dropped.
     */
    const struct job *(*await_job)(void *context);
    /* If not NULL, gets the result while the kernel is still taking the empty sandbox apart. */
    void (*take_result)(void *context);
};

/*
 * Runs `launch`, whose streams and Landlock version it fills in, and returns when the whole tree is
 * gone. `result` starts zeroed; every outcome, failure included, is in it.
 */
void supervise(struct launch *launch, const struct orders *orders, struct result *result);
