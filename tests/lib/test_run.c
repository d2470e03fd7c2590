#include "support.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct pinfold_result *run(const char *const *argv)
{
    POLICY policy = pinfold_policy_new();

    return pinfold_run(policy, argv, NULL, 0);
}

static void each_ending_has_its_status(void **state)
{
    POLICY policy = pinfold_policy_new();
    RESULT failed = run(SHELL("echo out; echo err >&2; exit 125"));
    RESULT killed = run(SHELL("kill -USR1 $$"));
    RESULT absent = run(ARGV("--no-such-program"));

    (void)state;
    expect_outcome(failed, PINFOLD_STATUS_NONZERO, 125, NULL);
    assert_string_equal(pinfold_result_get_stdout(failed, NULL), "out\n");
    assert_string_equal(pinfold_result_get_stderr(failed, NULL), "err\n");
    expect_outcome(killed, PINFOLD_STATUS_SIGNALED, 128 + SIGUSR1, NULL);
    assert_int_equal(pinfold_result_get_signal(killed), SIGUSR1);
    expect_outcome(absent, PINFOLD_STATUS_ERROR, 127, "command_not_found");

    pinfold_policy_set(policy, "limits.output", "1K");
    RESULT loud = pinfold_run(policy, ARGV("head", "-c", "1000000", "/dev/zero"), NULL, 0);
    expect_outcome(loud, PINFOLD_STATUS_LIMIT, 137, NULL);
    assert_string_equal(pinfold_result_get_limit(loud), "output");
    assert_true(pinfold_result_is_truncated(loud));

    pinfold_policy_set(policy, "limits.timeout", "50ms");
    RESULT slow = pinfold_run(policy, ARGV("sleep", "60"), NULL, 0);
    expect_outcome(slow, PINFOLD_STATUS_TIMEOUT, 124, NULL);
}

static void input_and_output_are_exact(void **state)
{
    static char input[500000];
    POLICY policy = pinfold_policy_new();

    (void)state;
    /* All of ASCII, which is UTF-8 although it has NUL, and then every byte. */
    for (size_t range = 128; range <= 256; range *= 2) {
        size_t size;
        for (size_t i = 0; i < sizeof(input); i++)
            input[i] = (char)(i % range);
        RESULT result = pinfold_run(policy, ARGV("cat"), input, sizeof(input));
        const char *output = pinfold_result_get_stdout(result, &size);
        assert_int_equal(size, sizeof(input));
        assert_memory_equal(output, input, size);
    }
    expect_output(pinfold_run(policy, ARGV("true"), input, sizeof(input)), "");
    expect_output(pinfold_run(policy, ARGV("cat", "/dev/stdin"), "by name", 7), "by name");
}

static void an_unusable_command_line_is_refused(void **state)
{
    static char word[3 << 20];
    POLICY policy = pinfold_policy_new();

    (void)state;
    memset(word, 'x', sizeof(word) - 1);
    expect_refusal(run(NULL), "usage");
    expect_refusal(run(ARGV(NULL)), "usage");
    expect_refusal(run(ARGV("echo", word)), "usage");
    expect_refusal(pinfold_run(policy, ARGV("cat"), NULL, 1), "usage");
}

static void a_missing_program_is_refused_in_the_usual_shape(void **state)
{
    POLICY policy = pinfold_policy_new();
    const char *key;
    json_t *value;

    (void)state;
    pinfold_policy_add(policy, "read", "/no/such/path");
    expect_refusal(pinfold_plan(policy), "path_not_found");
    expect_refusal(pinfold_probe(policy), "path_not_found");
    RESULT theirs = pinfold_run(policy, ARGV("true"), NULL, 0);
    setenv("PINFOLD_BIN", "/no/such/pinfold", 1);
    RESULT ours = pinfold_run(policy, ARGV("true"), NULL, 0);
    expect_outcome(theirs, PINFOLD_STATUS_REFUSED, 125, "path_not_found");
    expect_outcome(ours, PINFOLD_STATUS_REFUSED, 125, "pinfold_not_found");

    json_t *model = json_loads(pinfold_result_get_json(theirs), 0, NULL);
    json_t *copy = json_loads(pinfold_result_get_json(ours), 0, NULL);
    assert_int_equal(json_object_size(copy), json_object_size(model));
    json_object_foreach (model, key, value)
        assert_true(json_object_get(copy, key) &&
                    json_typeof(json_object_get(copy, key)) == json_typeof(value));
    json_decref(model);
    json_decref(copy);

    write_file("no-program", "touch ran\n", 0700);
    setenv("PINFOLD_BIN", "./no-program", 1);
    expect_refusal(run(ARGV("true")), "pinfold_not_found");
}

static void ending_without_a_whole_result_is_an_error(void **state)
{
    static const char *const SCRIPTS[] = {
        "exit 0",
        "kill -9 $$",
        "echo '{}'",
        "echo '{\"entries\": []}'",
        "printf '{\"status\": \"ok\", \"exit_code\": 0'",
    };

    (void)state;
    for (size_t i = 0; i < sizeof(SCRIPTS) / sizeof(*SCRIPTS); i++) {
        replace_program(SCRIPTS[i]);
        expect_error(run(ARGV("true")), PINFOLD_STATUS_ERROR, "supervision_failed");
    }
    replace_program("echo no loader >&2");
    RESULT result = run(ARGV("true"));
    expect_part(pinfold_result_get_error_message(result), "no loader");
}

static void probe_proves_the_controls(void **state)
{
    RESULT result = pinfold_probe(NULL);

    (void)state;
    expect_outcome(result, PINFOLD_STATUS_OK, 0, NULL);
    expect_part(pinfold_result_get_json(result), "\"name\": \"seccomp\", \"state\": \"proved\"");
}

static void findings_that_fall_short_are_not_ok(void **state)
{
    (void)state;
    replace_program("echo '{\"probes\": [{\"state\": \"not-proved\"}], \"error\": null}'");
    RESULT result = pinfold_probe(NULL);
    expect_outcome(result, PINFOLD_STATUS_NONZERO, 1, NULL);
    replace_program("echo '{\"probes\": [], \"error\": {\"code\": \"backend_unavailable\", "
                    "\"message\": \"m\", \"hint\": \"h\"}}'");
    expect_refusal(pinfold_probe(NULL), "backend_unavailable");
}

static void the_example_greets(void **state)
{
    FILE *example = popen("\"$PINFOLD_EXAMPLE\"", "re"); // NOLINT(cert-env33-c)
    char line[64] = "";

    (void)state;
    assert_non_null(fgets(line, sizeof(line), example));
    assert_int_equal(pclose(example), 0);
    assert_string_equal(line, "hello from the sandbox\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_has_its_status),
        cmocka_unit_test(input_and_output_are_exact),
        cmocka_unit_test(an_unusable_command_line_is_refused),
        cmocka_unit_test_teardown(a_missing_program_is_refused_in_the_usual_shape, restore_program),
        cmocka_unit_test_teardown(ending_without_a_whole_result_is_an_error, restore_program),
        cmocka_unit_test(probe_proves_the_controls),
        cmocka_unit_test_teardown(findings_that_fall_short_are_not_ok, restore_program),
        cmocka_unit_test(the_example_greets),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
