#include "support.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SHA256_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static struct pinfold_call *script_call(const char *script)
{
    return pinfold_call_new(ARGV("sh", "-c", script, directory()), directory());
}

static void expect_answer(const struct pinfold_call *call, const char *parameters,
                          const char *answer)
{
    RESULT result = pinfold_call_run(call, parameters, strlen(parameters));

    expect_outcome(result, PINFOLD_STATUS_OK, 0, NULL);
    assert_non_null(pinfold_result_get_answer(result));
    assert_string_equal(pinfold_result_get_answer(result), answer);
}

static void the_answer_is_exact_whatever_the_tool_prints(void **state)
{
    static const char *const ANSWERS[] = {
        "123456789012345678901234567890",
        "[\"\\u0000\",0.10000000000000000000001]",
        "{\"status\":\"refused\",\"answer\":{}}",
        "null",
    };
    CALL call = script_call("printf ', \"answer\": 1}\\0'; cat >&3");

    (void)state;
    for (size_t i = 0; i < sizeof(ANSWERS) / sizeof(*ANSWERS); i++)
        expect_answer(call, ANSWERS[i], ANSWERS[i]);
}

static void a_bad_answer_is_none_and_has_a_code(void **state)
{
    CALL silent = script_call("echo oops >&2");
    CALL broken = script_call("echo '{' >&3");
    RESULT first = pinfold_call_run(silent, "{}", 2);
    RESULT second = pinfold_call_run(broken, "{}", 2);

    (void)state;
    assert_null(pinfold_result_get_answer(first));
    expect_part(pinfold_result_get_error_code(first), "answer_missing");
    assert_string_equal(pinfold_result_get_stderr(first, NULL), "oops\n");
    assert_null(pinfold_result_get_answer(second));
    expect_part(pinfold_result_get_error_code(second), "answer_invalid");
}

static void the_tool_sees_only_its_sources(void **state)
{
    CALL call = script_call("cat \"$0\"/source-* | wc -c >&3");

    (void)state;
    write_file("source-\xff", "12", 0644);
    write_file("source-b", "345", 0644);
    pinfold_call_add_source(call, "source-\xff");
    expect_answer(call, "{}", "2");
    pinfold_call_add_source(call, "source-b");
    expect_answer(call, "{}", "5");
    assert_int_equal(symlink("/bin/sh", "way-out"), 0);
    pinfold_call_add_source(call, "way-out");
    expect_refusal(pinfold_call_run(call, "{}", 2), "grant_escapes_staging");
}

static void a_changed_definition_is_refused(void **state)
{
    CALL call = script_call("echo 1 >&3");

    (void)state;
    write_file("definition", "abc", 0644);
    pinfold_call_set_definition(call, "definition", SHA256_OF_ABC);
    expect_answer(call, "{}", "1");
    write_file("definition", "abd", 0644);
    expect_refusal(pinfold_call_run(call, "{}", 2), "definition_mismatch");
    assert_int_equal(pinfold_call_set_definition(call, "definition", NULL), -1);
    expect_refusal(pinfold_call_run(call, "{}", 2), "policy_invalid");
}

static void side_effects_need_leave(void **state)
{
    CALL call = script_call("touch \"$0\"/effect && echo $NUMBER >&3");
    struct pinfold_policy *profile = pinfold_policy_new();

    (void)state;
    pinfold_policy_add(profile, "write", directory());
    pinfold_policy_add(profile, "pass_env", "NUMBER");
    pinfold_policy_set_environment(profile, ARGV("NUMBER=7"));
    pinfold_call_set_profile(call, profile);
    pinfold_policy_free(profile);
    expect_refusal(pinfold_call_run(call, "{}", 2), "side_effects_refused");
    assert_int_equal(access("effect", F_OK), -1);
    pinfold_call_set_side_effects(call, true);
    expect_answer(call, "{}", "7");
    assert_int_equal(access("effect", F_OK), 0);
}

static void a_call_can_be_cancelled_or_time_out(void **state)
{
    CALL call = script_call("exec sleep 60");
    PROCESS process = pinfold_call_spawn(call, "{}", 2);

    (void)state;
    pinfold_process_cancel(process);
    RESULT cancelled = pinfold_process_wait(process);
    assert_int_equal(pinfold_result_get_status(cancelled), PINFOLD_STATUS_CANCELLED);
    assert_null(pinfold_result_get_answer(cancelled));
    pinfold_call_set_timeout(call, "50ms");
    RESULT late = pinfold_call_run(call, "{}", 2);
    assert_int_equal(pinfold_result_get_status(late), PINFOLD_STATUS_TIMEOUT);
    assert_null(pinfold_result_get_answer(late));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_is_exact_whatever_the_tool_prints),
        cmocka_unit_test(a_bad_answer_is_none_and_has_a_code),
        cmocka_unit_test(the_tool_sees_only_its_sources),
        cmocka_unit_test(a_changed_definition_is_refused),
        cmocka_unit_test(side_effects_need_leave),
        cmocka_unit_test(a_call_can_be_cancelled_or_time_out),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
