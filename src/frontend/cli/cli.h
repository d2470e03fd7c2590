/* The subcommands, and what they share. */
#pragma once

#include "base/error.h"

#include <stdio.h>

/* Each gets pinfold's whole command line, and returns the exit status. */
int run_main(int argc, char **argv);
int tool_main(int argc, char **argv);
int learn_main(int argc, char **argv);
int serve_main(int argc, char **argv);
int plan_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int apply_main(int argc, char **argv);
int discard_main(int argc, char **argv);
int probe_main(int argc, char **argv);
int explain_main(int argc, char **argv);

/* Prints the message, code and hint on stderr, escaped. */
void cli_print_error(const struct error *err);

/* Prints the error as text, or with `json` as a result, and returns the exit status. */
int cli_refuse(const struct error *err, bool json);

/* Returns 0, or EXIT_NOT_STARTED after saying that stdout could not be written. */
int cli_finish_output(bool failed);
