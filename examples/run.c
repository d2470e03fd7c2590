/* cc run.c $(pkg-config --cflags --libs pinfold) -o run && ./run */
#include <pinfold.h>
#include <stdio.h>

int main(void)
{
    const char *const argv[] = {"sh", "-c", "echo \"$GREETING from $(cat)\"", NULL};
    struct pinfold_policy *policy = pinfold_policy_new();

    /* If one of these fails, the run is refused, and its result says why. */
    pinfold_policy_set(policy, "limits.timeout", "30s");
    pinfold_policy_put(policy, "env", "GREETING", "hello");

    struct pinfold_result *result = pinfold_run(policy, argv, "the sandbox", 11);
    int exit_code = pinfold_result_get_exit_code(result);

    if (pinfold_result_get_status(result) == PINFOLD_STATUS_OK)
        fputs(pinfold_result_get_stdout(result, NULL), stdout);
    else
        fprintf(stderr, "%s\n", pinfold_result_get_json(result));
    pinfold_result_free(result);
    pinfold_policy_free(policy);
    return exit_code;
}
