/* For a command that may have missed what its caller has: a descriptor, a path or a variable. */
#pragma once

#include "runtime/job.h"

struct ended_command {
    const struct plan *plan;
    const struct host *host;
    const struct command *command;
    const struct result *result;
    bool is_requested;    /* of a server or a session, which pass no descriptors */
    struct strings words; /* the command's, with those of a script that is one of its arguments */
    struct arena *arena;
    const char *full_directory; /* see struct sandbox */
};

/* Each gives its advice, in the arena, or NULL. */
const char *hint_for_descriptor(const struct ended_command *ended);
const char *hint_for_argument(const struct ended_command *ended);
const char *hint_for_program(const struct ended_command *ended);
const char *hint_for_interpreter(const struct ended_command *ended);
const char *hint_for_variable(const struct ended_command *ended);
