/* The way from a command line to a plan, which several subcommands go. */
#pragma once

#include "frontend/cli/arguments.h"
#include "runtime/run.h"

/* Starts zeroed. Each step that fails leaves its error in `run.result.error`. */
struct invocation {
    struct arguments arguments;
    struct arena arena; /* for `host` */
    struct host host;
    struct platform platform;
    struct run run;
};

/* Parses pinfold's whole command line, and takes over the lifeline. */
int invocation_parse(struct invocation *invocation, char **argv, enum takes takes) MUST_CHECK;

/* Describes the host and chooses the backend, unless that has been done, and plans the run. */
int invocation_plan(struct invocation *invocation) MUST_CHECK;

void invocation_release(struct invocation *invocation);
