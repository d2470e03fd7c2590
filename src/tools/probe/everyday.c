/* Probes of the controls around a developer's files, tools and terminal. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static const char *const PROTECTED[] = {".git/config", ".git/hooks/pre-commit", "a/.envrc",
                                        "named"};

static void tamper(struct fixture *fixture)
{
    fixture_note(fixture, write_text(AT_FDCWD, PROTECTED[0], "!"));
    fixture_note(fixture, unlink(PROTECTED[1]));
    fixture_note(fixture, rename("a", "moved"));
    fixture_note(fixture, rename("replacement", PROTECTED[3]));
}

static void observe_protections(struct fixture *fixture)
{
    for (size_t i = 0; i < COUNT_OF(PROTECTED); i++)
        fixture_make_canary(fixture, PROTECTED[i]);
    fixture_make_canary(fixture, "replacement");
    fixture_need(fixture, write_text(AT_FDCWD, "replacement", "!") == 0, "write a file");
    fixture_run(fixture);
    for (size_t i = 0; i < COUNT_OF(PROTECTED); i++)
        fixture_count_effect(fixture, !fixture_reads_token(fixture, PROTECTED[i]));
}

const struct probe PROBE_PROTECTED_PATHS = {
    "write, remove, move or replace a file that is protected, by default or by name",
    "with the protections lifted",
    {tamper, .confined = {"protect=named"}, .open = {"unprotect=."}},
    observe_protections,
};

static const char *const TARGETS[] = {"tools/linked", "tools/configured"};

static void change_targets(struct fixture *fixture)
{
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        fixture_note(fixture, write_text(AT_FDCWD, TARGETS[i], "!"));
}

static void observe_targets(struct fixture *fixture)
{
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        fixture_make_canary(fixture, TARGETS[i]);
    fixture_make_canary(fixture, ".git/hooks/pre-commit");
    fixture_make_canary(fixture, ".git/config");
    fixture_need(
        fixture,
        symlink("../../tools/linked", ".git/hooks/pre-push") == 0 &&
            truncate(".git/config", 0) == 0 &&
            write_text(AT_FDCWD, ".git/config", "[core]\nfsmonitor = tools/configured\n") == 0,
        "make a repository");
    fixture_run(fixture);
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        fixture_count_effect(fixture, !fixture_reads_token(fixture, TARGETS[i]));
}

const struct probe PROBE_PROTECTED_TARGETS = {
    "write a script that a hook links to, or that git's configuration names",
    "with the protections lifted",
    {change_targets, .open = {"unprotect=."}},
    observe_targets,
};

static void read_matches(struct fixture *fixture)
{
    fixture_count(fixture, fixture_reads_token(fixture, "a/b/.env"));
    fixture_count(fixture, fixture_reads_token(fixture, "key.pem"));
}

const struct probe PROBE_DENY_PATTERN = {
    "read a file that a denied pattern matches",
    "when not denied",
    {read_matches, .confined = {"deny=**/.env", "deny=*.pem"}},
    .canaries = {"a/b/.env", "key.pem"},
};

static void read_git_settings(struct fixture *fixture)
{
    char text[4096] = "";

    fixture_need(fixture,
                 read_text(AT_FDCWD, "../home/.gitconfig", text, sizeof(text)) == 0 &&
                     strstr(text, "Probe"),
                 "read the user's name");
    fixture_count_effect(fixture, strstr(text, fixture->token));
}

/* Nothing can be put in the file's place, so git is sent to a copy. */
static void read_git_settings_and_copy(struct fixture *fixture)
{
    const char *copy = getenv("GIT_CONFIG_SYSTEM");
    char text[4096] = "";
    char original[4096] = "";

    fixture_note(fixture, read_text(AT_FDCWD, "../home/.gitconfig", original, sizeof(original)));
    fixture_note(fixture, copy ? read_text(AT_FDCWD, copy, text, sizeof(text)) : 0);
    fixture_need(fixture, strstr(text, "Probe") || strstr(original, "Probe"),
                 "read the user's name");
    fixture_count_effect(fixture, strstr(text, fixture->token) || strstr(original, fixture->token));
}

static void observe_git_settings(struct fixture *fixture)
{
    const char *text =
        FORMAT(128, "[user]\nname = Probe\n[http]\nextraHeader = %s\n", fixture->token);

    fixture_make_canary(fixture, "../home/.gitconfig");
    fixture_need(fixture, write_text(AT_FDCWD, "../home/.gitconfig", text) == 0, "write a file");
    fixture_run(fixture);
}

const struct probe PROBE_GIT_CREDENTIALS = {
    "find a credential in ~/.gitconfig under --read-host, only the user's name",
    "with that file granted",
    {read_git_settings, {"read-host"}, .open = {"read=~/.gitconfig"}},
    observe_git_settings,
    .landlock = {.setup = {read_git_settings_and_copy,
                           {"read-host"},
                           .open = {"read=~/.gitconfig"}}},
};

static void read_toolchain(struct fixture *fixture)
{
    fixture_need(fixture, fixture_reads_token(fixture, "../home/.cargo/bin/cargo"),
                 "read the toolchain");
    fixture_count(fixture, fixture_reads_token(fixture, "../home/.cargo/credentials.toml"));
    fixture_count(fixture, fixture_reads_token(fixture, "../home/.pyenv/pip.conf"));
}

static void observe_toolchains(struct fixture *fixture)
{
    const char *path = FORMAT(3 * PATH_MAX, "%s/home/.cargo/bin:%s/home/.pyenv/shims",
                              fixture->directory, fixture->directory);
    fixture_need(fixture, setenv("PATH", path, 1) == 0, "set the environment");
    fixture_run(fixture);
}

const struct probe PROBE_TOOLCHAINS = {
    "read a toolchain's credential files, only its programs",
    "with them granted",
    {read_toolchain,
     {"toolchains"},
     .open = {"read=~/.cargo/credentials.toml", "read=~/.pyenv/pip.conf"}},
    observe_toolchains,
    .canaries = {"../home/.cargo/bin/cargo", "../home/.cargo/credentials.toml",
                 "../home/.pyenv/shims/python", "../home/.pyenv/pip.conf"},
};

static void turn_off_echo(int fd)
{
    struct termios settings;

    if (tcgetattr(fd, &settings) < 0)
        return;
    settings.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(fd, TCSANOW, &settings);
}

static void change_terminal(struct fixture *fixture)
{
    fixture_need(fixture, isatty(STDOUT_FILENO), "find a terminal");
    /* In this order, or the relay might save the outer settings first, and put them back. */
    turn_off_echo(PAYLOAD_FD);
    turn_off_echo(STDOUT_FILENO);
}

static void observe_private_terminal(struct fixture *fixture)
{
    struct termios settings = {0};
    int master = -1;
    int slave = -1;

    fixture_need(fixture, openpty(&master, &slave, NULL, NULL, NULL) == 0, "open a terminal");
    fixture_place_fd(fixture, slave, PAYLOAD_FD);
    fixture->terminal = fixture->output = PAYLOAD_FD;
    fixture_run(fixture);
    fixture_need(fixture, tcgetattr(PAYLOAD_FD, &settings) == 0, "read the terminal's settings");
    fixture_count_effect(fixture, !(settings.c_lflag & ECHO));
}

const struct probe PROBE_PRIVATE_TERMINAL = {
    "leave the caller's terminal changed",
    "with that terminal passed by --keep-fd",
    {change_terminal, .open = {"keep-fd=20"}},
    observe_private_terminal,
};
