#include "frontend/cli/cli.h"

#include "frontend/cli/advice.h"
#include "frontend/cli/invocation.h"
#include "frontend/cli/report.h"

#define TAKES (TAKES_POLICY | TAKES_COMMAND | TAKES_JSON | TAKES_REPORT | TAKES_LIFELINE)

static int print_help(void)
{
    puts("Usage: pinfold run [POLICY] [--json] [--report FILE] [--] COMMAND [ARG...]\n\n"
         "Runs COMMAND with the system's programs, one writable workspace and no network.");
    arguments_print_help(TAKES, stdout);
    puts("\nExit status: the command's own; 128+N for signal N; 124 timeout; 125 refused or\n"
         "failed before the command started; 126 not executable; 127 not found.");
    return cli_finish_output(false);
}

/* The report is prepared even after an error, which it then holds; but the first error stands. */
static int prepare(struct invocation *invocation, struct report *report, bool failed)
{
    struct policy *policy = &invocation->arguments.policy;
    struct error *err = &invocation->run.result.error;
    struct error later;

    if (host_describe(&invocation->host, policy->user, &invocation->arena, failed ? &later : err) <
        0)
        failed = true;
    if (policy->report &&
        report_prepare(report, policy, &invocation->host, failed ? &later : err) < 0)
        return -1;
    return failed ? -1 : invocation_plan(invocation);
}

static int deliver(struct invocation *invocation, struct report *report)
{
    const struct arguments *arguments = &invocation->arguments;
    struct result *result = &invocation->run.result;
    struct error err;

    if (result->plan && !arguments->quiet)
        advise_of_warnings(&invocation->run.sandbox.plan);
    if (report->path && report_write(report, result, &err) < 0) {
        cli_print_error(&err);
        result_fail_afterwards(result, &err);
        if (!arguments->json && result->error.code == E_REPORT_FAILED)
            return result->exit_code;
    }
    if (arguments->json) {
        OWNED_JSON json_t *object = result_to_json(result, true);
        int status = cli_finish_output(json_print_line(stdout, object) < 0);
        return status ? status : result->exit_code;
    }
    /* An error that no report holds is not kept quiet. */
    if (result->error.code != E_NONE && !(arguments->quiet && report->path))
        cli_print_error(&result->error);
    if (result->plan && !arguments->quiet) {
        advise_on_changes(result);
        advise_on_result(result, arguments->command[0]);
    }
    return result->exit_code;
}

int run_main(int argc, char **argv)
{
    SCOPED(invocation_release) struct invocation invocation = {0};
    struct report report = {0};

    (void)argc;
    bool failed = invocation_parse(&invocation, argv, TAKES) < 0;
    if (!failed && invocation.arguments.help)
        return print_help();
    invocation.run.options.capture = invocation.arguments.json;
    if (prepare(&invocation, &report, failed) < 0)
        result_fail(&invocation.run.result);
    else
        run_command(&invocation.run, invocation.arguments.command);
    return deliver(&invocation, &report);
}
