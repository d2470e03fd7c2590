/* Reviewing what was written to a stage, after a run and while a session is up. */
#include "support.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct pinfold_policy *staged_policy(const char *workspace, const char *stage)
{
    struct pinfold_policy *policy = pinfold_policy_new();
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", directory(), stage);
    assert_int_equal(mkdir(workspace, 0700), 0);
    pinfold_policy_set(policy, "workspace", workspace);
    pinfold_policy_set(policy, "stage", path);
    return policy;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static void a_stage_is_listed_applied_in_part_and_discarded(void **state)
{
    POLICY policy = staged_policy("work", "-stage");

    (void)state;
    expect_output(pinfold_run(policy, SHELL("touch a b c"), NULL, 0), "");
    expect_output(pinfold_stage_discard("-stage", ARGV("work/c")), "");
    RESULT diff = pinfold_stage_diff("-stage");
    expect_outcome(diff, PINFOLD_STATUS_OK, 0, NULL);
    expect_part(pinfold_result_get_json(diff), "/work/b\"");
    assert_null(strstr(pinfold_result_get_json(diff), "/work/c\""));
    expect_output(pinfold_stage_apply("-stage", NULL, ARGV("work/b"), 0), "");
    assert_true(exists("work/a") && !exists("work/b"));
    expect_output(pinfold_stage_discard("-stage", NULL), "");
    assert_true(!exists("-stage") && !exists("work/b"));
}

static void conflicts_and_protected_paths_need_their_flags(void **state)
{
    POLICY policy = staged_policy("flags", "flags-stage");

    (void)state;
    expect_output(pinfold_run(policy, SHELL("echo ours >a; touch .envrc"), NULL, 0), "");
    write_file("flags/a", "theirs", 0600);
    RESULT refused = pinfold_stage_apply("flags-stage", NULL, NULL, 0);
    expect_outcome(refused, PINFOLD_STATUS_REFUSED, 125, "stage_conflict");
    expect_output(pinfold_stage_apply("flags-stage", ARGV("flags"), NULL, PINFOLD_APPLY_FORCE), "");
    assert_false(exists("flags/.envrc"));
    expect_output(pinfold_stage_apply("flags-stage", NULL, NULL, PINFOLD_APPLY_ALLOW_PROTECTED),
                  "");
    assert_true(exists("flags/.envrc"));
    expect_output(pinfold_stage_discard("flags-stage", NULL), "");
}

static void what_is_no_stage_is_refused_and_kept(void **state)
{
    (void)state;
    assert_int_equal(mkdir("plain", 0700), 0);
    write_file("plain/file", "", 0600);
    expect_refusal(pinfold_stage_diff("plain"), "stage_invalid");
    expect_refusal(pinfold_stage_discard("plain", NULL), "stage_invalid");
    expect_refusal(pinfold_stage_discard(NULL, NULL), "usage");
    expect_refusal(pinfold_stage_apply("plain", NULL, NULL, 4), "usage");
    assert_true(exists("plain/file"));
}

static void a_session_shows_and_applies_its_changes_while_it_is_up(void **state)
{
    POLICY policy = staged_policy("live", "live-stage");
    struct pinfold_session *session = pinfold_session_open(policy);

    (void)state;
    expect_output(run_script(session, "echo new >a; touch b"), "");
    RESULT changes = pinfold_session_changes(session);
    RESULT patch = pinfold_session_patch(session);
    expect_part(pinfold_result_get_json(changes), "/live/a\"");
    expect_part(pinfold_result_get_stdout(patch, NULL), "\n+new\n");
    expect_output(pinfold_session_apply(session, NULL, ARGV("b"), 0), "");
    assert_true(exists("live/a") && !exists("live/b"));
    pinfold_session_free(session);
    expect_output(pinfold_stage_apply("live-stage", NULL, NULL, 0), "");
    assert_true(exists("live/b"));
    expect_output(pinfold_stage_discard("live-stage", NULL), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stage_is_listed_applied_in_part_and_discarded),
        cmocka_unit_test(conflicts_and_protected_paths_need_their_flags),
        cmocka_unit_test(what_is_no_stage_is_refused_and_kept),
        cmocka_unit_test(a_session_shows_and_applies_its_changes_while_it_is_up),
    };

    return cmocka_run_group_tests(tests, enter_directory, leave_directory);
}
