#include "frontend/cli/cli.h"

#include "base/process.h"
#include "base/text.h"
#include "tools/probe/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} SUBCOMMANDS[] = {
    {"run", run_main, "run a command, confined and supervised"},
    {"tool", tool_main, "make one call of an untrusted tool, and get its answer"},
    {"learn", learn_main, "run a command once, and write a policy for what it used"},
    {"serve", serve_main, "run many commands, from JSON lines, in sandboxes built ahead"},
    {"plan", plan_main, "show what a run would see, and run nothing"},
    {"diff", diff_main, "show what runs with --stage have written"},
    {"apply", apply_main, "make a stage's changes on the host"},
    {"discard", discard_main, "remove a stage"},
    {"probe", probe_main, "prove each control on this host"},
    {"explain", explain_main, "give the cause and the remedies of an error code"},
};

static void print_help(FILE *out)
{
    fputs("pinfold runs a command that nobody trusts.\n\n"
          "Usage: pinfold SUBCOMMAND [OPTION...]\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        fprintf(out, "  %-9s%s\n", SUBCOMMANDS[i].name, SUBCOMMANDS[i].summary);
    fputs("\nExample: pinfold run --timeout 5m -- make test\n"
          "See `pinfold SUBCOMMAND --help` and `pinfold --version`.\n",
          out);
}

/* Were a standard descriptor closed, the next file that we open would pass for it. */
static int open_standard_streams(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && (errno != EBADF || open("/dev/null", O_RDWR) != fd))
            return -1;
    return 0;
}

static int unknown_subcommand(const char *word)
{
    struct suggestion nearest = {.word = word};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        suggestion_offer(&nearest, SUBCOMMANDS[i].name);
    error_set(&err, E_USAGE, "unknown subcommand \"%s\"", word);
    if (nearest.distance <= 2)
        error_set_hint(&err, "did you mean `pinfold %s`?", nearest.best);
    else
        error_set_hint(&err, "to run a command: pinfold run [OPTION...] -- COMMAND");
    return cli_refuse(&err, false);
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc > 0) {
        process_note_arguments(argv);
        helper_dispatch(argv);
        probe_dispatch_helper(argv);
    }
    /* One write for each line, so that concurrent runs do not mix their messages. */
    (void)setvbuf(stderr, NULL, _IOLBF, 0);
    if (open_standard_streams() < 0) {
        error_set_errno(&err, E_SETUP_FAILED, "cannot open the standard streams");
        return cli_refuse(&err, false);
    }
    if (argc < 2) {
        error_set(&err, E_USAGE, "no subcommand was given");
        error_set_hint(&err, "try `pinfold run -- COMMAND`, or `pinfold --help`");
        return cli_refuse(&err, false);
    }
    for (size_t i = 0; i < COUNT_OF(SUBCOMMANDS); i++)
        if (strcmp(argv[1], SUBCOMMANDS[i].name) == 0)
            return SUBCOMMANDS[i].main(argc, argv);
    if (strcmp(argv[1], "--version") == 0)
        puts("pinfold " PINFOLD_VERSION);
    else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
        print_help(stdout);
    else
        return unknown_subcommand(argv[1]);
    return cli_finish_output(false);
}
