#include "frontend/cli/cli.h"

#include "frontend/cli/invocation.h"

#include "tools/probe/format.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define TAKES (TAKES_POLICY | TAKES_JSON)
#define PATIENCE_MS 15000

static int print_help(void)
{
    puts("Usage: pinfold probe [--backend NAME] [POLICY] [--json]\n\n"
         "Proves each control on this host: an attempt must fail, and succeed with the control\n"
         "off. With a policy, also proves that its denies are unreadable and its read grants\n"
         "unwritable.");
    arguments_print_help(TAKES, stdout);
    puts("\nExit status: 0; 1 if a probe is not proved; 125 if no sandbox can be built.");
    return cli_finish_output(false);
}

static int print_findings(const struct findings *findings, bool json)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    struct winsize window = {0};

    if (json) {
        OWNED_JSON json_t *object = findings_to_json(findings);
        return cli_finish_output(json_print_line(stdout, object) < 0);
    }
    bool colour = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && !(no_colour && *no_colour) &&
                  !(terminal && strcmp(terminal, "dumb") == 0);
    findings_print(findings, stdout, colour, window.ws_col);
    int status = cli_finish_output(false);
    if (findings->unavailable.code != E_NONE)
        cli_print_error(&findings->unavailable);
    return status;
}

int probe_main(int argc, char **argv)
{
    SCOPED(invocation_release) struct invocation invocation = {0};
    struct arguments *arguments = &invocation.arguments;
    struct probe_request request = {.runner = fixture_runner, .patience_ms = PATIENCE_MS};
    struct error *err = &invocation.run.result.error;

    (void)argc;
    if (invocation_parse(&invocation, argv, TAKES) < 0)
        return cli_refuse(err, arguments->json);
    if (arguments->help)
        return print_help();
    if (arguments->has_policy) {
        if (sandbox_check_descriptors(&arguments->policy, err) < 0 ||
            invocation_plan(&invocation) < 0)
            return cli_refuse(err, arguments->json);
        request.plan = &invocation.run.sandbox.plan;
    } else if (sandbox_choose_backend(&invocation.platform, &arguments->policy, err) < 0) {
        return cli_refuse(err, arguments->json);
    }
    request.platform = invocation.platform;

    SCOPED(findings_release) struct findings *findings = probes_run(&request, err);
    if (!findings)
        return cli_refuse(err, arguments->json);
    if (print_findings(findings, arguments->json) != 0 || findings->unavailable.code != E_NONE)
        return EXIT_NOT_STARTED;
    return findings_count(findings, PROBE_NOT_PROVED) > 0;
}
