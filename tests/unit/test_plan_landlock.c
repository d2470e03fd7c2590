/* The plan for the Landlock backend, whose rules add up: each opens all that lies below it. */
#include "unit.h"

#include "base/path.h"
#include "base/text.h"
#include "fake_host.h"

#define LANDLOCK "backend=landlock "
#define PRIVATE "/tmp/pinfold-0"

static struct world *world_with_abi(int abi)
{
    struct world *world = world_new();

    world_add(world, "/tmp/");
    world->platform.landlock_abi = abi;
    world->platform.lists_children = true;
    world->private_directory = PRIVATE;
    return world;
}

static bool can_open(const struct world *world, const char *path, bool is_directory)
{
    for (size_t i = 0; i < world->plan.entry_count; i++) {
        const struct entry *entry = &world->plan.entries[i];
        if (path_within(path, entry->target) &&
            (entry->kind == ENTRY_BIND || (entry->kind == ENTRY_LISTING && is_directory)))
            return true;
    }
    return false;
}

TEST(a_file_is_readable_unless_it_lies_within_a_deny)
{
    static const char *const DIRECTORIES[] = {"/srv/a",   "/srv/a/b", "/srv/a/b/c",
                                              "/srv/a-b", "/srv/ab",  "/srv/ab/c"};
    uint64_t seed = 1;

    for (int round = 0; round < 200; round++) {
        struct world *world = world_with_abi(6);
        char paths[2 * COUNT_OF(DIRECTORIES)][32] = {""};
        char flags[256] = LANDLOCK "read=/srv";
        const char *denies[3];

        for (size_t i = 0; i < COUNT_OF(DIRECTORIES); i++) {
            text_append(paths[2 * i], sizeof(*paths), "%s", DIRECTORIES[i]);
            text_append(paths[2 * i + 1], sizeof(*paths), "%s/file", DIRECTORIES[i]);
            world_add(world, paths[2 * i + 1]);
        }
        for (size_t i = 0; i < COUNT_OF(denies); i++) {
            denies[i] = paths[random_below(&seed, COUNT_OF(paths))];
            text_append(flags, sizeof(flags), " deny=%s", denies[i]);
        }
        assert_planned(world, flags);
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            bool is_directory = i % 2 == 0;
            bool is_denied = false;
            for (size_t j = 0; j < COUNT_OF(denies); j++)
                is_denied |= path_within(paths[i], denies[j]);
            if (is_denied || !is_directory)
                assert_int_equal(can_open(world, paths[i], is_directory), !is_denied);
        }
    }
}

TEST(a_link_beside_a_mask_gets_no_rule)
{
    struct world *world = world_with_abi(6);

    world_add(world, "/srv/secret /srv/link->secret /srv/out->/home/me");
    assert_planned(world, LANDLOCK "read=/srv deny=/srv/secret");
    assert_null(world_entry(world, "/srv/link"));
    assert_null(world_entry(world, "/srv/out"));
    assert_true(can_open(world, "/srv", true));
}

TEST(a_neighbour_of_a_mask_may_go_before_the_run_starts)
{
    struct world *world = world_with_abi(6);

    world_add(world, "/srv/secret /srv/other");
    assert_planned(world, LANDLOCK "read=/srv deny=/srv/secret");
    assert_true(world_entry(world, "/srv/other")->is_optional);
    assert_false(world_entry(world, "/srv")->is_optional);
}

TEST(children_need_scopes_and_a_list_of_them)
{
    struct world *world = world_with_abi(5);

    assert_refused(world, LANDLOCK, E_CHILD_PROCESS_CONTAINMENT_UNAVAILABLE);
    world->platform.landlock_abi = 6;
    assert_planned(world, LANDLOCK);
    world->platform.lists_children = false;
    assert_refused(world, LANDLOCK, E_CHILD_PROCESS_CONTAINMENT_UNAVAILABLE);
    assert_planned(world, LANDLOCK "no-children");
    world->platform.landlock_abi = 0;
    assert_refused(world, LANDLOCK "no-children", E_BACKEND_UNAVAILABLE);
}

TEST(a_secret_that_would_need_a_mask_in_a_writable_grant_is_refused)
{
    struct world *world = world_with_abi(6);

    world_add(world, "/home/me/.ssh/key");
    assert_planned(world, LANDLOCK "read-host");
    assert_false(can_open(world, "/home/me/.ssh/key", false));
    assert_refused(world, LANDLOCK "read-host write=/home/me", E_POLICY_UNENFORCEABLE);
}

TEST(the_private_home_links_to_grants_in_dot_directories)
{
    struct world *world = world_with_abi(6);

    world_add(world, "/home/me/.rustup/settings /home/me/notes");
    assert_planned(world, LANDLOCK "read=/home/me/.rustup read=/home/me/notes");
    assert_string_equal(world_variable(world, "HOME"), PRIVATE "/home");
    assert_string_equal(world_variable(world, "TMPDIR"), PRIVATE "/tmp");
    assert_non_null(world_entry(world, PRIVATE "/home/.rustup"));
    assert_null(world_entry(world, PRIVATE "/home/notes"));
}

TEST(java_is_told_only_what_it_can_parse)
{
    struct world *world = world_with_abi(6);

    assert_planned(world, LANDLOCK);
    assert_string_equal(world_variable(world, "JAVA_TOOL_OPTIONS"),
                        "-Djava.io.tmpdir=\"" PRIVATE "/tmp\" -Duser.home=\"" PRIVATE "/home\"");
    world->private_directory = "/tmp/pinfold-\"";
    assert_planned(world, LANDLOCK);
    assert_null(world_variable(world, "JAVA_TOOL_OPTIONS"));
    assert_planned(world, "");
    assert_null(world_variable(world, "JAVA_TOOL_OPTIONS"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_readable_unless_it_lies_within_a_deny),
        cmocka_unit_test(a_link_beside_a_mask_gets_no_rule),
        cmocka_unit_test(a_neighbour_of_a_mask_may_go_before_the_run_starts),
        cmocka_unit_test(children_need_scopes_and_a_list_of_them),
        cmocka_unit_test(a_secret_that_would_need_a_mask_in_a_writable_grant_is_refused),
        cmocka_unit_test(the_private_home_links_to_grants_in_dot_directories),
        cmocka_unit_test(java_is_told_only_what_it_can_parse),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
