#include "cli/cli.h"

#include "cli/advice.h"
#include "cli/arguments.h"
#include "cli/report.h"
#include "confine/descriptors.h"
#include "supervise/supervise.h"

struct session {
    struct arguments arguments;
    struct host host;
    struct plan plan;
    struct report report;
    struct result result;
};

static void session_release(struct session *session)
{
    result_release(&session->result);
    plan_release(&session->plan);
    arguments_release(&session->arguments);
}

static int print_help(void)
{
    puts("Usage: pinfold run [POLICY] [--json] [--report FILE] [--] COMMAND [ARG...]\n\n"
         "Runs COMMAND with the system's programs, one writable workspace and no network.\n\n"
         "Result:\n"
         "  --json                   capture the output, and print the result as JSON\n"
         "  --report FILE            leave the output alone, and write the result to FILE");
    arguments_print_policy_help(stdout);
    puts("\nExit status: the command's own; 128+N for signal N; 124 timeout; 125 refused or\n"
         "failed before the command started; 126 not executable; 127 not found.");
    return cli_finish_output(false);
}

static int copy_command(char **words, struct arena *arena, struct launch *launch, struct error *err)
{
    size_t count = 0;

    while (words[count])
        count++;
    char **copy = arena_alloc(arena, count + 1, sizeof(*copy));
    for (size_t i = 0; copy && i < count; i++)
        if (!(copy[i] = arena_copy(arena, words[i])))
            copy = NULL;
    launch->argv = copy;
    return copy ? 0 : fail_memory(err);
}

/* The report is prepared even after an error, which it then holds; but the first error stands. */
static int prepare(struct session *session, struct launch *launch, bool failed)
{
    struct arguments *arguments = &session->arguments;
    struct error *err = &session->result.error;
    struct error later;

    /* Before pinfold opens anything, or a descriptor of its own could pass for the caller's. */
    failed = failed || descriptors_check(&arguments->policy, err) < 0;
    if (host_describe(&session->host, arguments->policy.user, &session->plan.arena,
                      failed ? &later : err) < 0)
        failed = true;
    if (arguments->policy.report && report_prepare(&session->report, &arguments->policy,
                                                   &session->host, failed ? &later : err) < 0)
        return -1;
    if (failed || launch_plan(&session->plan, &arguments->policy, &session->host, err) < 0)
        return -1;
    return copy_command(arguments->command, &session->plan.arena, launch, err);
}

static int deliver(struct session *session)
{
    struct result *result = &session->result;
    struct error err;

    if (session->report.path && report_write(&session->report, result, &err) < 0) {
        cli_print_error(&err);
        result_fail_afterwards(result, &err);
        if (!session->arguments.json && result->error.code == E_REPORT_FAILED)
            return result->exit_code;
    }
    if (session->arguments.json) {
        OWNED_JSON json_t *object = result_to_json(result, true);
        int status = cli_finish_output(json_print_line(stdout, object) < 0);
        return status ? status : result->exit_code;
    }
    if (result->error.code != E_NONE)
        cli_print_error(&result->error);
    if (result->enforced)
        advise_on_result(result, session->arguments.command[0]);
    return result->exit_code;
}

int run_main(int argc, char **argv)
{
    SCOPED(session_release) struct session session = {0};
    struct launch launch = {.plan = &session.plan, .own_argv = argv};
    struct error *err = &session.result.error;

    (void)argc;
    bool failed = arguments_parse(&session.arguments, argv + 2, true, err) < 0;
    if (!failed && session.arguments.help)
        return print_help();
    if (prepare(&session, &launch, failed) < 0) {
        result_fail(&session.result);
        return deliver(&session);
    }
    supervise(&launch, session.arguments.json, &session.result);
    if (err->code == E_COMMAND_NOT_FOUND || err->code == E_COMMAND_NOT_EXECUTABLE)
        advise_on_command(err, launch.argv[0], &session.plan, &session.host);
    if (session.result.enforced) {
        advise_on_created(&session.result, &session.plan, &session.host);
        advise_of_warnings(&session.plan);
    }
    return deliver(&session);
}
