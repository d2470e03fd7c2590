#include "support.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct pinfold_policy *from_json(const char *text)
{
    return pinfold_policy_from_json(text, strlen(text));
}

static void calls_and_json_give_the_same_plan(void **state)
{
    POLICY built = from_json("{\"version\": 1, \"network\": false, \"limits\": {\"grace\": 0.1}}");
    POLICY parsed = from_json(
        "{\"version\": 1, \"children\": false, \"env\": {\"A\": \"1\", \"B\": \"2\"}, \"limits\":"
        "{\"grace\": \"100ms\", \"timeout\": 7}, \"network\": {\"allow\": [\"a.test\", "
        "\"b.test\"]}}");

    (void)state;
    assert_int_equal(pinfold_policy_set_bool(built, "children", false), 0);
    assert_int_equal(pinfold_policy_put(built, "env", "A", "1"), 0);
    assert_int_equal(pinfold_policy_put(built, "env", "B", "2"), 0);
    assert_int_equal(pinfold_policy_set(built, "limits.timeout", "1s"), 0);
    assert_int_equal(pinfold_policy_set(built, "limits.timeout", "7s"), 0);
    assert_int_equal(pinfold_policy_add(built, "network.allow", "a.test"), 0);
    assert_int_equal(pinfold_policy_add(built, "network.allow", "b.test"), 0);
    RESULT first = pinfold_plan(built);
    RESULT second = pinfold_plan(parsed);
    expect_outcome(first, PINFOLD_STATUS_OK, 0, NULL);
    expect_part(pinfold_result_get_json(first), "\"timeout_ms\": 7000");
    assert_string_equal(pinfold_result_get_json(first), pinfold_result_get_json(second));
}

static void the_workspace_is_scratch_unless_one_is_named(void **state)
{
    POLICY policy = pinfold_policy_new();

    (void)state;
    expect_output(pinfold_run(policy, ARGV("touch", "made"), NULL, 0), "");
    assert_int_equal(access("made", F_OK), -1);
    pinfold_policy_set(policy, "workspace", directory());
    expect_output(pinfold_run(policy, ARGV("touch", "made"), NULL, 0), "");
    assert_int_equal(access("made", F_OK), 0);
}

static void paths_and_values_need_not_be_utf8(void **state)
{
    POLICY policy = pinfold_policy_new();
    char path[PATH_MAX];

    (void)state;
    snprintf(path, sizeof(path), "%s/\xff\n\"", directory());
    write_file(path, "found ", 0644);
    pinfold_policy_add(policy, "read", path);
    pinfold_policy_put(policy, "env", "ODD", "\xfe=");
    expect_output(pinfold_run(policy, ARGV("sh", "-c", "cat \"$0\"; echo $ODD", path), NULL, 0),
                  "found \xfe=\n");
}

/* Takes the policy. */
static void expect_poisoned(struct pinfold_policy *policy, const char *cause)
{
    CALL call = pinfold_call_new(ARGV("true"), directory());

    assert_int_equal(pinfold_policy_set(policy, "limits.timeout", "5s"), -1);
    assert_int_equal(pinfold_policy_set_environment(policy, ARGV("A=1")), -1);
    expect_part(pinfold_policy_get_error(policy), cause);
    expect_refusal(pinfold_run(policy, ARGV("true"), NULL, 0), "policy_invalid");
    expect_refusal(pinfold_plan(policy), "policy_invalid");
    PROCESS process = pinfold_spawn(policy, ARGV("true"));
    expect_refusal(pinfold_process_wait(process), "policy_invalid");
    assert_int_equal(pinfold_call_set_profile(call, policy), -1);
    expect_refusal(pinfold_call_run(call, "{}", 2), "policy_invalid");
    if (policy)
        expect_refusal(pinfold_probe(policy), "policy_invalid");
    pinfold_policy_free(policy);
}

#define EXPECT_POISON(cause, setter, ...)                                                          \
    do {                                                                                           \
        struct pinfold_policy *policy = pinfold_policy_new();                                      \
        assert_null(pinfold_policy_get_error(policy));                                             \
        assert_int_equal(setter(policy, __VA_ARGS__), -1);                                         \
        expect_poisoned(policy, cause);                                                            \
    } while (0)

static void a_failed_setter_refuses_every_use(void **state)
{
    (void)state;
    EXPECT_POISON("nearest known key is \"deny\"", pinfold_policy_add, "denny", "/x");
    EXPECT_POISON("not a duration", pinfold_policy_set, "limits.timeout", "soon");
    EXPECT_POISON("expected a list", pinfold_policy_set, "deny", "/x");
    EXPECT_POISON("true or false", pinfold_policy_set, "children", "false");
    EXPECT_POISON("found null", pinfold_policy_add, "deny", NULL);
    EXPECT_POISON("NULL", pinfold_policy_add, NULL, "/x");
    EXPECT_POISON("NULL", pinfold_policy_put, "env", NULL, "1");
    EXPECT_POISON("UTF-8", pinfold_policy_put, "env", "\xff", "1");
    EXPECT_POISON("not a setting", pinfold_policy_set_bool, "network", false);
    EXPECT_POISON("not a setting", pinfold_policy_put, "limits", "timeout", "1s");
    EXPECT_POISON("NULL", pinfold_policy_set_environment, NULL);
}

static void bad_json_and_a_null_policy_refuse_every_use(void **state)
{
    (void)state;
    expect_poisoned(from_json("{\"version\": 1,\n\"deny\": [], \"deny\": []}"), "policy:2:");
    expect_poisoned(from_json("{}"), "\"version\" is missing");
    expect_poisoned(pinfold_policy_from_json(NULL, 0), "NULL");
    expect_poisoned(NULL, "NULL");
}

static void credentials_come_from_the_supplied_environment(void **state)
{
    POLICY policy = pinfold_policy_new();
    const char *const *check = SHELL("test \"$SERVICE_KEY\" = sesame-1234 && echo ${OTHER-unset}");

    (void)state;
    pinfold_policy_add(policy, "credentials", "SERVICE_KEY");
    expect_refusal(pinfold_run(policy, check, NULL, 0), "credential_missing");
    pinfold_policy_set_environment(policy, ARGV("SERVICE_KEY=sesame-1234", "OTHER=1"));
    expect_output(pinfold_run(policy, check, NULL, 0), "unset\n");
}

static void every_listed_code_can_be_looked_up(void **state)
{
    size_t count = 0;

    (void)state;
    for (const struct pinfold_code *code; (code = pinfold_code_at(count)); count++) {
        assert_ptr_equal(pinfold_code_find(pinfold_code_get_name(code)), code);
        assert_true(*pinfold_code_get_meaning(code) && *pinfold_code_get_trigger(code));
    }
    assert_true(count > 30);
    expect_part(pinfold_code_get_remedy(pinfold_code_find("pinfold_not_found")), "PINFOLD_BIN");
    assert_null(pinfold_code_find("no_such_code"));
    assert_null(pinfold_code_find(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_and_json_give_the_same_plan),
        cmocka_unit_test(the_workspace_is_scratch_unless_one_is_named),
        cmocka_unit_test(paths_and_values_need_not_be_utf8),
        cmocka_unit_test(a_failed_setter_refuses_every_use),
        cmocka_unit_test(bad_json_and_a_null_policy_refuse_every_use),
        cmocka_unit_test(credentials_come_from_the_supplied_environment),
        cmocka_unit_test(every_listed_code_can_be_looked_up),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
