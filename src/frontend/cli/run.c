#include "frontend/cli/cli.h"

#include "frontend/cli/advice.h"
#include "frontend/cli/invocation.h"
#include "frontend/cli/report.h"
#include "runtime/changes.h"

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
static int prepare(struct session *session, struct report *report, bool failed)
{
    struct policy *policy = &session->arguments.policy;
    struct error *err = &session->result.error;
    struct error later;

    if (host_describe(&session->host, policy->user, &session->plan.arena, failed ? &later : err) <
        0)
        failed = true;
    if (policy->report && report_prepare(report, policy, &session->host, failed ? &later : err) < 0)
        return -1;
    return failed ? -1 : session_plan(session);
}

static int deliver(struct session *session, struct report *report)
{
    const struct arguments *arguments = &session->arguments;
    struct result *result = &session->result;
    struct error err;

    if (result->enforced && !arguments->quiet)
        advise_of_warnings(&session->plan);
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
    if (result->enforced && !arguments->quiet) {
        changes_advise(result);
        advise_on_result(result, arguments->command[0]);
    }
    return result->exit_code;
}

int run_main(int argc, char **argv)
{
    SCOPED(session_release) struct session session = {0};
    struct report report = {0};

    (void)argc;
    bool failed = session_parse(&session, argv, TAKES) < 0;
    if (!failed && session.arguments.help)
        return print_help();
    session.orders.capture = session.arguments.json;
    if (prepare(&session, &report, failed) < 0)
        result_fail(&session.result);
    else
        session_run(&session, argv, session.arguments.command);
    return deliver(&session, &report);
}
