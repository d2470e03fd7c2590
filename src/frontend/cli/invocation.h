/* The way from a command line to a plan and a result, which several subcommands go. */
#pragma once

#include "frontend/cli/arguments.h"
#include "plan/host_cache.h"
#include "runtime/sandbox.h"
#include "runtime/stage.h"

/* Starts zeroed. Each step that fails leaves its error in `result.error`. */
struct session {
    struct arguments arguments;
    struct host host;
    struct plan plan;
    struct orders orders;
    struct result result;
    /* If not NULL, gets the result as soon as it is complete. */
    void (*deliver)(struct session *session);

    struct host_cache cache; /* what the plan saw of the host */
    struct stage *stage;
    const char *program; /* the command's first word */
};

/* Parses pinfold's whole command line, and takes over the lifeline. */
int session_parse(struct session *session, char **argv, enum takes takes) MUST_CHECK;

/* Describes the host, and makes the plan. */
int session_plan(struct session *session) MUST_CHECK;

/* Runs the command under the plan, and completes the result. With `orders.await_job`, whose
 * context is the session, `command` is NULL. */
void session_run(struct session *session, char **own_argv, char *const *command);

void session_release(struct session *session);
