#include "cli/cli.h"

#include "cli/arguments.h"
#include "confine/launch.h"
#include "plan/view.h"

static int print_help(void)
{
    puts("Usage: pinfold plan [POLICY] [--json]\n\n"
         "Shows what a run with this policy would see, and why. Runs nothing.");
    arguments_print_policy_help(stdout);
    return cli_finish_output(false);
}

int plan_main(int argc, char **argv)
{
    SCOPED(arguments_release) struct arguments arguments = {0};
    SCOPED(plan_release) struct plan plan = {0};
    struct host host;
    struct error err;

    (void)argc;
    if (arguments_parse(&arguments, argv + 2, false, &err) < 0)
        return cli_refuse(&err, arguments.json);
    if (arguments.help)
        return print_help();
    if (host_describe(&host, arguments.policy.user, &plan.arena, &err) < 0 ||
        launch_plan(&plan, &arguments.policy, &host, &err) < 0)
        return cli_refuse(&err, arguments.json);
    if (!arguments.json)
        return cli_finish_output(plan_print(&plan, stdout) < 0);
    OWNED_JSON json_t *object = plan_to_json(&plan);
    return cli_finish_output(json_print_line(stdout, object) < 0);
}
