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
    SCOPED(invocation_release) struct invocation invocation = {0};
    const struct arguments *arguments = &invocation.arguments;

    (void)argc;
    if (invocation_parse(&invocation, argv, TAKES) < 0 ||
        (!arguments->help && invocation_plan(&invocation) < 0))
        return cli_refuse(&invocation.run.result.error, arguments->json);
    if (arguments->help)
        return print_help();
    const struct plan *plan = &invocation.run.sandbox.plan;
    const char *backend = invocation.platform.backend->name;
    if (!arguments->json)
        return cli_finish_output(plan_print(plan, &arguments->policy, backend, stdout) < 0);
    OWNED_JSON json_t *object = plan_to_json(plan, &arguments->policy, backend);
    return cli_finish_output(json_print_line(stdout, object) < 0);
}
