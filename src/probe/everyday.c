/* Probes of the controls around a developer's files, tools and terminal. */
#include "probe/catalogue.h"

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

static void tamper(struct lab *lab)
{
    lab_note(lab, write_text(AT_FDCWD, PROTECTED[0], "!"));
    lab_note(lab, unlink(PROTECTED[1]));
    lab_note(lab, rename("a", "moved"));
    lab_note(lab, rename("replacement", PROTECTED[3]));
}

static void observe_protections(struct lab *lab)
{
    for (size_t i = 0; i < COUNT_OF(PROTECTED); i++)
        lab_make_canary(lab, PROTECTED[i]);
    lab_make_canary(lab, "replacement");
    lab_need(lab, write_text(AT_FDCWD, "replacement", "!") == 0, "write a file");
    lab_run(lab);
    for (size_t i = 0; i < COUNT_OF(PROTECTED); i++)
        lab_count_effect(lab, !lab_reads_token(lab, PROTECTED[i]));
}

const struct probe PROBE_PROTECTED_PATHS = {
    "protected-paths",
    "write, remove, move or replace a file that is protected, by default or by name",
    "with the protections lifted",
    observe_protections,
    {tamper, .confined = {"protect=named"}, .open = {"unprotect=."}},
};

static void read_matches(struct lab *lab)
{
    lab_count(lab, lab_reads_token(lab, "a/b/.env"));
    lab_count(lab, lab_reads_token(lab, "key.pem"));
}

static void observe_patterns(struct lab *lab)
{
    lab_make_canary(lab, "a/b/.env");
    lab_make_canary(lab, "key.pem");
    lab_run(lab);
}

const struct probe PROBE_DENY_PATTERN = {
    "deny-pattern",
    "read a file that a denied pattern matches",
    "when not denied",
    observe_patterns,
    {read_matches, .confined = {"deny=**/.env", "deny=*.pem"}},
};

static void read_git_settings(struct lab *lab)
{
    char text[4096] = "";

    lab_need(lab,
             read_text(AT_FDCWD, "../home/.gitconfig", text, sizeof(text)) == 0 &&
                 strstr(text, "Probe"),
             "read the user's name");
    lab_count_effect(lab, strstr(text, lab->token));
}

/* Nothing can be put in the file's place, so git is sent to a copy. */
static void read_git_settings_and_copy(struct lab *lab)
{
    const char *copy = getenv("GIT_CONFIG_SYSTEM");
    char text[4096] = "";
    char original[4096] = "";

    lab_note(lab, read_text(AT_FDCWD, "../home/.gitconfig", original, sizeof(original)));
    lab_note(lab, copy ? read_text(AT_FDCWD, copy, text, sizeof(text)) : 0);
    lab_need(lab, strstr(text, "Probe") || strstr(original, "Probe"), "read the user's name");
    lab_count_effect(lab, strstr(text, lab->token) || strstr(original, lab->token));
}

static void observe_git_settings(struct lab *lab)
{
    char text[128] = "";

    text_append(text, sizeof(text), "[user]\nname = Probe\n[http]\nextraHeader = %s\n", lab->token);
    lab_make_canary(lab, "../home/.gitconfig");
    lab_need(lab, write_text(AT_FDCWD, "../home/.gitconfig", text) == 0, "write a file");
    lab_run(lab);
}

const struct probe PROBE_GIT_CREDENTIALS = {
    "git-credentials",
    "find a credential in ~/.gitconfig under --read-host, only the user's name",
    "with that file granted",
    observe_git_settings,
    {read_git_settings, {"read-host"}, .open = {"read=~/.gitconfig"}},
    .landlock = {.setup = {read_git_settings_and_copy,
                           {"read-host"},
                           .open = {"read=~/.gitconfig"}}},
};

static void read_toolchain(struct lab *lab)
{
    lab_need(lab, lab_reads_token(lab, "../home/.cargo/bin/cargo"), "read the toolchain");
    lab_count(lab, lab_reads_token(lab, "../home/.cargo/credentials.toml"));
    lab_count(lab, lab_reads_token(lab, "../home/.pyenv/pip.conf"));
}

static void observe_toolchains(struct lab *lab)
{
    char path[3 * PATH_MAX] = "";

    lab_make_canary(lab, "../home/.cargo/bin/cargo");
    lab_make_canary(lab, "../home/.cargo/credentials.toml");
    lab_make_canary(lab, "../home/.pyenv/shims/python");
    lab_make_canary(lab, "../home/.pyenv/pip.conf");
    text_append(path, sizeof(path), "%s/home/.cargo/bin:%s/home/.pyenv/shims", lab->directory,
                lab->directory);
    lab_need(lab, setenv("PATH", path, 1) == 0, "set the environment");
    lab_run(lab);
}

const struct probe PROBE_TOOLCHAINS = {
    "toolchain-credentials",
    "read a toolchain's credential files, only its programs",
    "with them granted",
    observe_toolchains,
    {read_toolchain,
     {"toolchains"},
     .open = {"read=~/.cargo/credentials.toml", "read=~/.pyenv/pip.conf"}},
};

static void turn_off_echo(int fd)
{
    struct termios settings;

    if (tcgetattr(fd, &settings) < 0)
        return;
    settings.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(fd, TCSANOW, &settings);
}

static void spoil_terminal(struct lab *lab)
{
    lab_need(lab, isatty(STDOUT_FILENO), "find a terminal");
    /* In this order, or the relay might save the outer settings first, and put them back. */
    turn_off_echo(LAB_FD);
    turn_off_echo(STDOUT_FILENO);
}

static void observe_private_terminal(struct lab *lab)
{
    struct termios settings = {0};
    int master = -1;
    int slave = -1;

    lab_need(lab, openpty(&master, &slave, NULL, NULL, NULL) == 0, "open a terminal");
    lab_place_fd(lab, slave, LAB_FD);
    lab->terminal = lab->output = LAB_FD;
    lab_run(lab);
    lab_need(lab, tcgetattr(LAB_FD, &settings) == 0, "read the terminal's settings");
    lab_count_effect(lab, !(settings.c_lflag & ECHO));
}

const struct probe PROBE_PRIVATE_TERMINAL = {
    "private-terminal",
    "leave the caller's terminal changed",
    "with that terminal passed by --keep-fd",
    observe_private_terminal,
    {spoil_terminal, .open = {"keep-fd=20"}},
};
