/* The way from a command line to a plan and a result, which several subcommands go. */
#pragma once

#include "cli/arguments.h"
#include "supervise/supervise.h"

/* Starts zeroed. Each step that fails leaves its error in `result.error`. */
struct session {
    struct arguments arguments;
    struct host host;
    struct plan plan;
    struct orders orders;
    struct result result;
};

/* Parses pinfold's whole command line, and takes over the lifeline. */
int session_parse(struct session *session, char **argv, enum takes takes) MUST_CHECK;

/* Describes the host, and makes the plan. */
int session_plan(struct session *session) MUST_CHECK;

/* Runs the command under the plan, and completes the result. */
void session_run(struct session *session, char **own_argv, char *const *command);

void session_release(struct session *session);
