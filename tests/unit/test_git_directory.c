/* Which directories count as git directories, and what the plan then does with them. */
#include "unit.h"

#include "fake_host.h"

#include "base/text.h"
#include "workspace/git/directory.h"

#include <stdlib.h>
#include <unistd.h>

#define APP "/home/me/app"

static bool has_file(const void *directory, const char *name)
{
    char path[PATH_MAX] = "";

    text_append(path, sizeof(path), "%s/%s", (const char *)directory, name);
    return access(path, F_OK) == 0;
}

static bool succeeds_in(const char *directory, const char *script)
{
    char command[1024] = "";

    text_append(command, sizeof(command), "cd %s && (%s) >/dev/null 2>&1", directory, script);
    return system(command) == 0; /* NOLINT(cert-env33-c): the scripts are this file's */
}

TEST(whatever_git_accepts_is_matched)
{
    static const char *const PARTS[] = {"echo ref: refs/heads/a >HEAD", "mkdir objects",
                                        "mkdir refs", "echo common >commondir"};
    size_t accepted = 0;

    if (!succeeds_in("/", "git --version"))
        skip();
    for (unsigned parts = 0; parts < 1U << COUNT_OF(PARTS); parts++) {
        char path[] = "/tmp/pinfold-git-XXXXXX";
        assert_non_null(mkdtemp(path));
        assert_true(succeeds_in(path, "mkdir -p common/objects common/refs"));
        for (size_t i = 0; i < COUNT_OF(PARTS); i++)
            assert_true(!(parts & 1U << i) || succeeds_in(path, PARTS[i]));
        bool accepts = succeeds_in(path, "git rev-parse --resolve-git-dir .");
        enum git_directory_match match = git_directory_match(has_file, path);
        /* Where git does not accept a match, it lacks only "refs". */
        bool accepts_later =
            succeeds_in(path, "mkdir -p refs && git rev-parse --resolve-git-dir .");
        assert_true(succeeds_in(path, "rm -rf HEAD objects refs commondir common") &&
                    rmdir(path) == 0);
        assert_int_equal(match != GIT_DIRECTORY_NO, accepts_later);
        assert_true(accepts ? match != GIT_DIRECTORY_NO : match != GIT_DIRECTORY_COMPLETE);
        accepted += accepts;
    }
    assert_int_equal(accepted, 5);
}

TEST(config_is_protected_wherever_git_may_obey_it)
{
    static const char *const CASES[][2] = {
        {APP "/d/HEAD " APP "/d/objects/ " APP "/d/refs/", "read"},
        {APP "/d/HEAD " APP "/d/objects/", "read"},
        {APP "/d/HEAD " APP "/d/commondir", "read"},
        {APP "/d/HEAD " APP "/d/refs/", "write"},
        {APP "/d/objects/ " APP "/d/refs/ " APP "/d/commondir", "write"},
    };

    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct world *world = world_new();
        world_add(world, CASES[i][0]);
        world_add(world, APP "/d/config");
        assert_planned(world, "");
        assert_access(world, APP "/d/config", CASES[i][1]);
    }
}

TEST(config_is_protected_where_commondir_points)
{
    struct world *world = world_new();

    world_add(world, APP "/d/HEAD " APP "/common/config");
    world_write(world, APP "/d/commondir", "../common\n");
    assert_planned(world, "");
    assert_access(world, APP "/common/config", "read");
}

TEST(part_of_a_repository_hides_nothing_from_the_search)
{
    struct world *world = world_new();

    world_add(world, APP "/HEAD " APP "/objects/.envrc " APP "/.git/modules/HEAD " APP
                         "/.git/modules/commondir " APP "/.git/modules/info/HEAD " APP
                         "/.git/modules/info/objects/ " APP "/.git/modules/info/config");
    assert_planned(world, "");
    assert_access(world, APP "/objects/.envrc", "read");
    assert_access(world, APP "/.git/modules/info/config", "read");
}

TEST(git_directory_that_is_found_before_its_checkout_still_gets_it)
{
    struct world *world = world_new();

    world_add(world, APP "/a/HEAD " APP "/a/commondir " APP "/b/own/pre-commit");
    world_write(world, APP "/a/config.worktree", "[core]\nhooksPath = own\n");
    world_write(world, APP "/b/.git", "gitdir: ../a\n");
    assert_planned(world, "");
    assert_access(world, APP "/b/own/pre-commit", "read");
}

TEST(only_a_whole_repository_is_granted)
{
    struct world *world = world_new();

    world_add(world, "/srv/r/HEAD /srv/r/objects/ /srv/r/commondir");
    world_write(world, "/srv/r/config", "[core]\nworktree = " APP "\n");
    world_write(world, APP "/.git", "gitdir: /srv/r\n");
    assert_planned(world, "");
    assert_access(world, "/srv/r/HEAD", "absent");
    world_add(world, "/srv/r/refs/");
    assert_planned(world, "");
    assert_access(world, "/srv/r/HEAD", "write");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_git_accepts_is_matched),
        cmocka_unit_test(config_is_protected_wherever_git_may_obey_it),
        cmocka_unit_test(config_is_protected_where_commondir_points),
        cmocka_unit_test(part_of_a_repository_hides_nothing_from_the_search),
        cmocka_unit_test(git_directory_that_is_found_before_its_checkout_still_gets_it),
        cmocka_unit_test(only_a_whole_repository_is_granted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
