/* The baseline, the user's account and toolchains on systems that are laid out differently. */
#include "unit.h"

#include "fake_host.h"

static void assert_link(const struct world *world, const char *path, const char *target)
{
    const struct entry *entry = world_entry(world, path);

    assert_true(entry && entry->kind == ENTRY_LINK);
    assert_string_equal(entry ? entry->text : "", target);
}

TEST(fedora_gets_its_certificates_and_not_its_keys)
{
    struct world *world = world_new();

    world_add(world, "/etc/pki/ca-trust/extracted/pem/tls.pem /etc/pki/tls/private/key "
                     "/etc/pki/tls/certs/ca-bundle.crt->/etc/pki/ca-trust/extracted/pem/tls.pem "
                     "/etc/pki/tls/cert.pem->/etc/pki/ca-trust/extracted/pem/tls.pem "
                     "/etc/ssl/certs->../pki/tls/certs /etc/crypto-policies/config /etc/java/x "
                     "/etc/os-release->../usr/lib/os-release /usr/lib/os-release");
    assert_planned(world, "");
    assert_link(world, "/etc/ssl/certs", "../pki/tls/certs");
    assert_link(world, "/etc/os-release", "../usr/lib/os-release");
    assert_access(world, "/etc/pki/tls/certs/ca-bundle.crt", "read");
    assert_access(world, "/etc/pki/ca-trust/extracted/pem/tls.pem", "read");
    assert_access(world, "/etc/crypto-policies/config", "read");
    assert_access(world, "/etc/java/x", "read");
    assert_access(world, "/etc/pki/tls/private/key", "absent");
}

TEST(alpine_has_real_top_level_directories)
{
    struct world *world = world_new_bare();

    world_add(world, "/bin/busybox /sbin/ /lib/ld-musl-x86_64.so.1 /usr/bin/ /etc/ssl/private/key "
                     "/etc/ld-musl-x86_64.path /etc/ssl/certs/ca-certificates.crt "
                     "/etc/ssl/cert.pem->certs/ca-certificates.crt");
    assert_planned(world, "");
    assert_access(world, "/bin/busybox", "read");
    assert_access(world, "/lib/ld-musl-x86_64.so.1", "read");
    assert_access(world, "/etc/ld-musl-x86_64.path", "read");
    assert_link(world, "/etc/ssl/cert.pem", "certs/ca-certificates.crt");
    assert_access(world, "/etc/ssl/private/key", "absent");
}

TEST(nixos_is_reached_through_its_chains_of_links)
{
    struct world *world = world_new_bare();

    world_add(world,
              "/nix/store/system/sw/bin/sh /nix/store/ca.crt /nix/var/nix/daemon-socket/ "
              "/nix/store/etc/ssl/certs/ca-certificates.crt->/nix/store/ca.crt "
              "/etc/static->/nix/store/etc /run/current-system->/nix/store/system "
              "/etc/ssl/certs/ca-certificates.crt->/etc/static/ssl/certs/ca-certificates.crt "
              "/run/wrappers/bin/sudo");
    assert_planned(world, "");
    assert_access(world, "/nix/store/ca.crt", "read");
    assert_link(world, "/etc/static", "/nix/store/etc");
    assert_link(world, "/run/current-system", "/nix/store/system");
    assert_contains(world_variable(world, "PATH"), ":/run/current-system/sw/bin");
    assert_access(world, "/nix/var/nix/daemon-socket", "absent");
    assert_access(world, "/run/wrappers/bin/sudo", "absent");
}

TEST(wsl_gets_its_resolver_and_nothing_of_windows)
{
    struct world *world = world_new();

    world_add(world, "/etc/resolv.conf->/mnt/wsl/resolv.conf /mnt/wsl/resolv.conf /mnt/wsl/other "
                     "/mnt/c/Windows/cmd.exe /usr/lib/wsl/lib/libcuda.so");
    world_set_variable(world, "PATH=/usr/bin:/mnt/c/Windows");
    assert_planned(world, "unrestricted-network toolchains");
    assert_access(world, "/mnt/wsl/resolv.conf", "read");
    assert_access(world, "/usr/lib/wsl/lib/libcuda.so", "read");
    assert_access(world, "/mnt/wsl/other", "absent");
    assert_access(world, "/mnt/c/Windows/cmd.exe", "absent");
}

TEST(a_user_from_a_directory_service_gets_an_entry)
{
    struct world *world = world_new();

    world_write(world, "/etc/passwd", "root:x:0:0::/root:/bin/sh");
    world->host.user = world->host.account_home = NULL;
    world_set_variable(world, "USER=ann");
    assert_planned(world, "");
    assert_string_equal(world_entry(world, "/etc/passwd")->text,
                        "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/me:/bin/sh\n");
    assert_string_equal(world_entry(world, "/etc/group")->text, "ann:x:1000:\n");

    assert_planned(world, "deny=/etc/passwd");
    assert_null(world_entry(world, "/etc/passwd"));
}

TEST(toolchains_bring_what_they_need_and_no_more)
{
    /* clang-format off */
    static const char *const EXPECTED[][2] = {
        {"/home/me/.pyenv/versions/3/bin/python", "read"},
        {"/home/me/.rustup/toolchains/x", "read"},
        {"/home/me/.cargo/credentials.toml", "absent"},
        {"/home/me/.nvm/v20/lib/npm", "read"},
        {"/home/me/.nvm/v20/etc/npmrc", "masked"},
        {"/home/me/conda/.condarc", "masked"},
        {"/home/me/conda/ssl/cert.pem", "read"},
        {"/opt/go/src/fmt", "read"},
        {"/home/me/.local/pipx/tool/lib/x", "read"},
        {"/home/me/.local/share/keyrings/k", "absent"},
        {"/home/me/project/.env", "absent"},
        {"/home/me/notes", "absent"},
        {"/home/me/private/x", "absent"},
    };
    /* clang-format on */
    struct world *world = world_new();

    for (size_t i = 0; i < COUNT_OF(EXPECTED); i++)
        world_add(world, EXPECTED[i][0]);
    world_add(world, "/home/me/.pyenv/shims/ /home/me/.cargo/bin/rustup /home/me/.nvm/v20/bin/ "
                     "/home/me/.nvm/v20/include/node/ /home/me/conda/conda-meta/ /opt/go/bin/ "
                     "/home/me/conda/condabin/ /home/me/.local/pipx/tool/bin/tool /home/me/bin/ "
                     "/home/me/.local/bin/tool->../pipx/tool/bin/tool /home/me/project/bin/ "
                     "/home/me/app/bin->../private");
    world_set_variable(world,
                       "PATH=/home/me/.pyenv/shims:/home/me/.cargo/bin:/home/me/.nvm/v20/bin:"
                       "/home/me/conda/condabin:/opt/go/bin:/home/me/.local/bin:/home/me:"
                       "/home/me/bin:/home/me/project/bin:/home/me/app/bin:.:/none");
    assert_planned(world, "toolchains");
    for (size_t i = 0; i < COUNT_OF(EXPECTED); i++)
        if (strcmp(world_access(world, EXPECTED[i][0]), EXPECTED[i][1]) != 0)
            assert_string_equal(EXPECTED[i][0], EXPECTED[i][1]);
    assert_contains(world_variable(world, "PATH"), "/home/me/.pyenv/shims:/home/me/.cargo/bin:");
}

TEST(git_gets_the_users_identity_as_git_would_read_it)
{
    struct world *world = world_new();

    world_write(world, "/home/me/.gitconfig",
                "\xef\xbb\xbf# c\r\n[User] name = \"A \\\"B\\\" #\" C\\\r\nD  ; c\r\n"
                "[http \"https://x\"]\n\textraHeader = secret\n"
                "[includeIf \"gitdir:~/app/\"]\n\tpath = .work\n"
                "[includeIf \"gitdir:~/other/\"]\n\tpath = .other\n[include]\npath = ~/.gitconfig");
    world_write(world, "/home/me/.work", "[user]\nemail = me@work\n[core]\nautocrlf\n");
    world_write(world, "/home/me/.other", "[user]\nemail = me@other\n");
    assert_planned(world, "");
    const char *text = world_entry(world, "/etc/gitconfig")->text;
    assert_contains(text, "name = \"A \\\"B\\\" # CD\"\n");
    assert_contains(text, "email = \"me@work\"\n");
    assert_contains(text, "autocrlf = \"true\"\n");
    assert_true(!strstr(text, "secret") && !strstr(text, "me@other"));
}

TEST(a_planted_git_setting_cannot_have_a_secret_copied_in)
{
    struct world *world = world_new();

    world_write(world, "/home/me/key", "secret");
    world_write(world, "/home/me/.gitconfig", "[include]\npath = app/shared");
    world_write(world, "/home/me/app/shared", "[core]\nexcludesFile = ~/key");
    assert_planned(world, "");
    assert_null(world_entry(world, OWN_DIRECTORY "/gitignore"));
    assert_planned(world, "scratch");
    assert_string_equal(world_entry(world, OWN_DIRECTORY "/gitignore")->text, "secret");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fedora_gets_its_certificates_and_not_its_keys),
        cmocka_unit_test(alpine_has_real_top_level_directories),
        cmocka_unit_test(nixos_is_reached_through_its_chains_of_links),
        cmocka_unit_test(wsl_gets_its_resolver_and_nothing_of_windows),
        cmocka_unit_test(a_user_from_a_directory_service_gets_an_entry),
        cmocka_unit_test(toolchains_bring_what_they_need_and_no_more),
        cmocka_unit_test(git_gets_the_users_identity_as_git_would_read_it),
        cmocka_unit_test(a_planted_git_setting_cannot_have_a_secret_copied_in),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
