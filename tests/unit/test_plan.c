#include "unit.h"

#include "fake_host.h"

static void assert_kind(const struct world *world, const char *path, enum entry_kind kind)
{
    const struct entry *entry = world_entry(world, path);

    assert_true(entry && entry->kind == kind);
}

TEST(default_plan_shows_the_baseline_and_the_current_directory)
{
    struct world *world = world_new();

    assert_planned(world, "");
    assert_access(world, "/home/me/app", "write");
    assert_access(world, "/usr/bin/sh", "read");
    assert_access(world, "/etc/shadow", "absent");
    assert_access(world, "/home/me", "absent");
    assert_kind(world, "/home/me", ENTRY_TMPFS);
    assert_string_equal(world_entry(world, "/bin")->text, "usr/bin");
    assert_null(world_entry(world, "/sbin"));
    assert_string_equal(world->plan.cwd, "/home/me/app");

    assert_planned(world, "no-baseline");
    assert_access(world, "/usr/bin/sh", "absent");
}

TEST(wide_directories_do_not_become_the_workspace_by_default)
{
    const char *refused[] = {"/", "/home", "/home/me", "/tmp", "/etc", "/usr/lib", "/var", "/run"};
    const char *accepted[] = {"/tmp/x", "/usr/src/app", "/var/www", "/home/me/app"};
    struct world *world = world_new();

    world_add(world, "/tmp/x/ /usr/src/app/ /var/www/");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        world->host.cwd = refused[i];
        assert_refused(world, "", E_WORKSPACE_REFUSED);
        assert_planned(world, "scratch");
    }
    for (size_t i = 0; i < COUNT_OF(accepted); i++) {
        world->host.cwd = accepted[i];
        assert_planned(world, "");
    }
    assert_planned(world, "workspace=~");
    assert_access(world, "/home/me", "write");
}

TEST(unsafe_and_missing_grants_are_refused)
{
    struct world *world = world_new();

    world_add(world, "/opt/top->/ /opt/loop->loop /opt/private/! /opt/private/x /sys/kernel/");
    assert_refused(world, "read=/", E_ROOT_GRANT_REFUSED);
    assert_refused(world, "write=/usr/..", E_ROOT_GRANT_REFUSED);
    assert_refused(world, "workspace=/opt/top", E_ROOT_GRANT_REFUSED);
    assert_refused(world, "read=/proc", E_PATH_NOT_GRANTABLE);
    assert_refused(world, "read=/run", E_PATH_NOT_GRANTABLE);
    assert_refused(world, "write=/dev/tty", E_PATH_NOT_GRANTABLE);
    assert_refused(world, "write=/sys/kernel", E_PATH_NOT_GRANTABLE);
    assert_refused(world, "read=/opt/none", E_PATH_NOT_FOUND);
    assert_refused(world, "read=/etc/passwd/x", E_PATH_NOT_FOUND);
    assert_refused(world, "workspace=/etc/passwd", E_PATH_NOT_FOUND);
    assert_refused(world, "read=/opt/loop", E_PATH_INACCESSIBLE);
    assert_refused(world, "read=/opt/private/x", E_PATH_INACCESSIBLE);
    assert_planned(world, "read-optional=/opt/none read=/sys/kernel");
}

TEST(the_wider_access_wins_and_covered_grants_are_dropped)
{
    struct world *world = world_new();

    world_add(world, "/a/b/c/ /a/d /a-b/");
    assert_planned(world, "read=/a/b/c write=/a/b read=/a/b read=/a/d read=/a read=/a-b");
    assert_access(world, "/a", "read");
    assert_access(world, "/a/b/c", "write");
    assert_null(world_entry(world, "/a/b/c"));
    assert_null(world_entry(world, "/a/d"));
    assert_true(world_entry(world, "/a/b")->in_host_tree);
    assert_false(world_entry(world, "/a-b")->in_host_tree);
}

TEST(links_on_the_way_to_a_grant_are_recreated)
{
    struct world *world = world_new();

    world_add(world, "/opt/tool->../srv/../data/v2 /srv/other /data/v2/");
    assert_planned(world, "read=/opt/tool");
    assert_access(world, "/data/v2", "read");
    assert_kind(world, "/opt/tool", ENTRY_LINK);
    assert_kind(world, "/srv", ENTRY_DIRECTORY);
    assert_access(world, "/srv/other", "absent");
}

TEST(a_link_in_a_writable_tree_cannot_lead_a_grant_out_of_it)
{
    struct world *world = world_new();

    world_add(world, "/home/me/.ssh/key /home/me/app/out->../.ssh /home/me/app/in->real "
                     "/home/me/app/real/ /opt/via->/home/me/app/out /home/me/sibling/");
    assert_refused(world, "read=out", E_GRANT_ESCAPES_STAGING);
    assert_refused(world, "read-optional=out/key", E_GRANT_ESCAPES_STAGING);
    assert_refused(world, "write=/opt/via", E_GRANT_ESCAPES_STAGING);
    assert_refused(world, "read=in/../../sibling", E_GRANT_ESCAPES_STAGING);
    assert_refused(world, "write=. workspace=out", E_GRANT_ESCAPES_STAGING);
    world_add(world, "/home/me/app/up->..");
    assert_refused(world, "write=up", E_GRANT_ESCAPES_STAGING);
    assert_planned(world, "read=in read=../sibling");
    assert_planned(world, "scratch read=out");
}

TEST(a_planted_link_cannot_redirect_the_baseline)
{
    struct world *world = world_new();

    world_add(world, "/home/me/.ssh/key /etc/timezone->/home/me/.ssh/key");
    assert_planned(world, "write=/etc");
    assert_access(world, "/home/me/.ssh/key", "absent");
}

TEST(a_deny_is_masked_and_the_way_to_it_pinned)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/a/b/key /home/me/app/l/env->../a/b/key /data/a/key");
    assert_planned(world, "deny=l/env read=/data deny=/data/a/key deny=/etc/passwd");
    assert_access(world, "/home/me/app/a/b/key", "masked");
    assert_kind(world, "/home/me/app/a", ENTRY_PIN);
    assert_kind(world, "/home/me/app/a/b", ENTRY_PIN);
    assert_kind(world, "/home/me/app/l", ENTRY_PIN);
    assert_kind(world, "/home/me/app/l/env", ENTRY_PIN);
    assert_access(world, "/data/a/key", "masked");
    assert_null(world_entry(world, "/data/a"));
    assert_access(world, "/etc/passwd", "absent");
}

TEST(a_deny_that_cannot_be_mounted_over_is_not_ignored)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/shut/! /home/me/app/shut/key");
    assert_planned(world, "deny=shut/key deny=.env deny=/opt/none");
    assert_access(world, "/home/me/app/shut", "masked");
    assert_null(world_entry(world, "/home/me/app/.env"));
    assert_int_equal(world->plan.missing_denies.count, 1);
    assert_string_equal(world->plan.missing_denies.items[0], "/home/me/app/.env");
    assert_refused(world, "deny=/proc/cpuinfo", E_PATH_NOT_GRANTABLE);
}

TEST(a_deny_may_not_contain_a_grant)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/a/b");
    assert_refused(world, "deny=.", E_DENY_HIDES_GRANT);
    assert_refused(world, "deny=~", E_DENY_HIDES_GRANT);
    assert_refused(world, "deny=a read=a/b", E_DENY_HIDES_GRANT);
}

TEST(a_kernel_file_system_inside_a_grant_is_masked)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/chroot/proc/sys/");
    world->kernel_mount = "/home/me/app/chroot/proc";
    assert_planned(world, "");
    assert_access(world, "/home/me/app/chroot/proc/sys", "masked");
    assert_refused(world, "write=chroot/proc/sys", E_PATH_NOT_GRANTABLE);
}

TEST(the_working_directory_must_be_granted)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/sub/ /opt/");
    assert_planned(world, "cwd=sub");
    assert_string_equal(world_variable(world, "PWD"), "/home/me/app/sub");
    assert_planned(world, "cwd=/opt read=/opt");
    assert_refused(world, "cwd=/opt", E_CWD_OUTSIDE_GRANTS);
    assert_refused(world, "cwd=/tmp", E_CWD_OUTSIDE_GRANTS);
    assert_refused(world, "cwd=sub deny=sub", E_CWD_OUTSIDE_GRANTS);
    assert_refused(world, "cwd=none", E_PATH_NOT_FOUND);
}

TEST(read_host_masks_secrets_and_keeps_run_and_tmp_private)
{
    struct world *world = world_new();

    world_add(world, "/home/me/.ssh/key /home/me/.ssh/known_hosts /home/me/.aws->dots/aws "
                     "/home/me/dots/aws/ /home/me/notes /run/docker.sock /tmp/x /sock->run /gpg/");
    world_set_variable(world, "GNUPGHOME=/gpg");
    assert_planned(world, "read-host");
    assert_access(world, "/home/me/notes", "read");
    assert_access(world, "/home/me/app", "write");
    assert_access(world, "/home/me/.ssh/key", "masked");
    assert_access(world, "/home/me/dots/aws", "masked");
    assert_access(world, "/gpg", "masked");
    assert_access(world, "/etc/shadow", "masked");
    assert_access(world, "/run/docker.sock", "absent");
    assert_access(world, "/tmp/x", "absent");

    assert_planned(world, "read-host read=~/.ssh/known_hosts read=~/.aws");
    assert_access(world, "/home/me/.ssh/known_hosts", "read");
    assert_access(world, "/home/me/.ssh/key", "masked");
    assert_access(world, "/home/me/dots/aws", "read");
}

TEST(an_unusable_home_is_replaced)
{
    const char *settings[] = {"HOME=/", "HOME=/usr/sbin", "HOME=/etc", "HOME=/proc/1"};
    struct world *world = world_new();

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        world_set_variable(world, settings[i]);
        assert_planned(world, "");
        assert_string_equal(world_variable(world, "HOME"), OWN_DIRECTORY "/home");
    }
    world_set_variable(world, "HOME=/nonexistent");
    assert_planned(world, "");
    assert_kind(world, "/nonexistent", ENTRY_TMPFS);
}

TEST(paths_in_a_file_start_at_the_file_and_then_the_workspace)
{
    struct world *world = world_new();

    world_add(world, "/home/me/app/conf/ /home/me/app/src/key /home/me/app/data/");
    assert_int_equal(world_plan_file(world, "conf/p.json",
                                     "{\"version\": 1, \"read\": [\"../data\"], "
                                     "\"workspace\": \"../src\", \"deny\": [\"key\"]}"),
                     E_NONE);
    assert_string_equal(world->plan.workspace, "/home/me/app/src");
    assert_access(world, "/home/me/app/data", "read");
    assert_access(world, "/home/me/app/src/key", "masked");
}

TEST(only_named_variables_and_the_locale_pass)
{
    struct world *world = world_new();

    world_set_variable(world, "LANG=C.UTF-8");
    world_set_variable(world, "LC_SECRET=x");
    world_set_variable(world, "TOKEN=hunter2");
    world_set_variable(world, "EMPTY=");
    assert_planned(world, "env=A=1 env=A=2 env=UNSET");
    assert_string_equal(world_variable(world, "LANG"), "C.UTF-8");
    assert_string_equal(world_variable(world, "A"), "2");
    assert_null(world_variable(world, "LC_SECRET"));
    assert_null(world_variable(world, "TOKEN"));
    assert_null(world_variable(world, "UNSET"));

    assert_planned(world, "credential=TOKEN");
    assert_string_equal(world_variable(world, "TOKEN"), "hunter2");
    assert_refused(world, "credential=UNSET", E_CREDENTIAL_MISSING);
    assert_refused(world, "credential=EMPTY", E_CREDENTIAL_MISSING);
    assert_refused(world, "credential=LD_AUDIT", E_CREDENTIAL_UNSAFE);
    assert_refused(world, "credential=TOKEN unrestricted-network", E_NETWORK_EGRESS_UNBOUNDED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(default_plan_shows_the_baseline_and_the_current_directory),
        cmocka_unit_test(wide_directories_do_not_become_the_workspace_by_default),
        cmocka_unit_test(unsafe_and_missing_grants_are_refused),
        cmocka_unit_test(the_wider_access_wins_and_covered_grants_are_dropped),
        cmocka_unit_test(links_on_the_way_to_a_grant_are_recreated),
        cmocka_unit_test(a_link_in_a_writable_tree_cannot_lead_a_grant_out_of_it),
        cmocka_unit_test(a_planted_link_cannot_redirect_the_baseline),
        cmocka_unit_test(a_deny_is_masked_and_the_way_to_it_pinned),
        cmocka_unit_test(a_deny_that_cannot_be_mounted_over_is_not_ignored),
        cmocka_unit_test(a_deny_may_not_contain_a_grant),
        cmocka_unit_test(a_kernel_file_system_inside_a_grant_is_masked),
        cmocka_unit_test(the_working_directory_must_be_granted),
        cmocka_unit_test(read_host_masks_secrets_and_keeps_run_and_tmp_private),
        cmocka_unit_test(an_unusable_home_is_replaced),
        cmocka_unit_test(paths_in_a_file_start_at_the_file_and_then_the_workspace),
        cmocka_unit_test(only_named_variables_and_the_locale_pass),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
