#include "frontend/cli/cli.h"

#include "frontend/cli/invocation.h"
#include "plan/format.h"

#define TAKES (TAKES_POLICY | TAKES_JSON)

static int print_help(void)
{
    puts("Usage: pinfold plan [POLICY] [--json]\n\n"
         "Shows what a run with this policy would see, and why. Runs nothing.");
    arguments_print_help(TAKES, stdout);
    return cli_finish_output(false);
}

int plan_main(int argc, char **argv)
{
    SCOPED(session_release) struct session session = {0};
    const struct arguments *arguments = &session.arguments;

    (void)argc;
    if (session_parse(&session, argv, TAKES) < 0 ||
        (!arguments->help && session_plan(&session) < 0))
        return cli_refuse(&session.result.error, arguments->json);
    if (arguments->help)
        return print_help();
    if (!arguments->json)
        return cli_finish_output(plan_print(&session.plan, stdout) < 0);
    OWNED_JSON json_t *object = plan_to_json(&session.plan);
    return cli_finish_output(json_print_line(stdout, object) < 0);
}
