/* The command line of the subcommands that take a policy. */
#pragma once

#include "policy/policy.h"

#include <stdio.h>

struct arguments {
    struct policy policy;
    bool json;
    bool help;
    bool has_policy; /* any policy flag was given */
    char **command;  /* what follows the options; ends with NULL */
};

/*
 * `words` follow the subcommand and end with NULL. `json` and `policy.report` are set even on
 * failure, so that the failure can be reported as asked. Release the arguments whatever the
 * outcome.
 */
int arguments_parse(struct arguments *arguments, char **words, bool runs_command,
                    struct error *err) MUST_CHECK;
void arguments_release(struct arguments *arguments);

void arguments_print_policy_help(FILE *out);
