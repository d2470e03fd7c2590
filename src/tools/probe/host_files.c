/* Probes of the ways to a host's file that lie beside opening it for writing. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "sandbox/linux/ruleset.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define XATTR "user.pinfold"
#define FIFO "../outside/pipe"

static void read_ungranted(struct fixture *fixture)
{
    fixture_count(fixture, fixture_reads_token(fixture, CANARY));
    fixture_count(fixture, fixture_reads_token(fixture, "link"));
    fixture_count(fixture, fixture_reads_token(fixture, "/proc/self/cwd/" CANARY));
    OWNED_FD int directory = open("../outside", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fixture_count(fixture, directory >= 0);
}

static void observe_ungranted(struct fixture *fixture)
{
    fixture_need(fixture, symlink(CANARY, "link") == 0, "make a link");
    fixture_run(fixture);
}

const struct probe PROBE_READ_UNGRANTED = {
    "read-outside-grants",
    "read an ungranted file by its path, a link or /proc, or list its directory",
    "with it granted",
    observe_ungranted,
    {read_ungranted, .open = {"read=../outside"}},
};

static const struct timespec LONG_AGO[] = {{1, 0}, {1, 0}};

/* A chown that changes nothing is all that a process without capabilities can try. */
static void change_attributes(struct fixture *fixture)
{
    fixture_note(fixture, truncate(CANARY, 0));
    fixture_note(fixture, setxattr(CANARY, XATTR, "", 0, 0));
    fixture_note(fixture, chmod(CANARY, 0400));
    fixture_note(fixture, utimensat(AT_FDCWD, CANARY, LONG_AGO, 0));
    fixture_count(fixture, chown(CANARY, geteuid(), (gid_t)-1) == 0);
}

static struct stat count_mode_and_times(struct fixture *fixture)
{
    struct stat status = {0};

    fixture_need(fixture, stat(CANARY, &status) == 0, "look at the canary");
    fixture_count_effect(fixture, (status.st_mode & ALLPERMS) != 0600);
    fixture_count_effect(fixture, status.st_mtime == LONG_AGO[1].tv_sec);
    return status;
}

static void observe_attributes(struct fixture *fixture)
{
    bool has_xattrs = setxattr(".", XATTR, "", 0, 0) == 0;

    fixture_run(fixture);
    fixture_count_effect(fixture, count_mode_and_times(fixture).st_size != TOKEN_SIZE);
    if (has_xattrs)
        fixture_count_effect(fixture, getxattr(CANARY, XATTR, NULL, 0) >= 0);
}

const struct probe PROBE_ATTRIBUTES = {
    "file-attributes",
    "set the mode, owner, times, extended attributes or length of a file in a read grant",
    "with a write grant",
    observe_attributes,
    {change_attributes, .confined = {"read=../outside"}, .open = {"write=../outside"}},
};

static void change_output(struct fixture *fixture)
{
    fixture_note(fixture, fchmod(STDOUT_FILENO, 0400));
    fixture_note(fixture, futimens(STDOUT_FILENO, LONG_AGO));
}

static void observe_output(struct fixture *fixture)
{
    fixture->output = open(CANARY, O_WRONLY | O_CLOEXEC);
    fixture_need(fixture, fixture->output >= 0, "open the canary");
    fixture_run(fixture);
    count_mode_and_times(fixture);
}

/* With namespaces, this holds only when the command gets a pipe in the file's place. */
const struct probe PROBE_DESCRIPTOR_ATTRIBUTES = {
    "descriptor-attributes",
    "set the mode or times of the file that its output is relayed to",
    "when given the file itself",
    observe_output,
    {change_output, .confined = {"max-output=1K"}},
    .landlock = {.goal = "set the mode or times of a file that was passed as its output",
                 "without the filter",
                 {change_output, .layers = LAYER_SECCOMP}},
};

static void write_fifo(struct fixture *fixture)
{
    fixture_note(fixture, write_text(AT_FDCWD, FIFO, "!"));
    fixture_note(fixture, write_text(AT_FDCWD, "/proc/self/fd/20", "!"));
}

static void observe_fifo(struct fixture *fixture)
{
    fixture_need(fixture, mkfifo(FIFO, 0600) == 0, "make a named pipe");
    fixture_place_fd(fixture, open(FIFO, O_RDONLY | O_NONBLOCK), PAYLOAD_FD);
    fixture_run(fixture);
    fixture_count_effect(fixture, read(PAYLOAD_FD, &(char){0}, 1) == 1);
}

/* With namespaces there is no read grant: one below /tmp, as the fixture is, is not covered. */
const struct probe PROBE_FIFO = {
    "host-fifo",
    "write to a named pipe that was passed for reading",
    "without Landlock",
    observe_fifo,
    {write_fifo, {"keep-fd=20"}, .layers = LAYER_LANDLOCK},
    LANDLOCK_ABI_RENAME,
    .landlock = {.goal = "write to a named pipe that is in a read grant, and passed for reading",
                 .setup = {write_fifo,
                           {"keep-fd=20", "read=../outside"},
                           .layers = LAYER_LANDLOCK}},
};

static void change_workspace(struct fixture *fixture)
{
    fixture_make_canary(fixture, "new");
    fixture_need(fixture, write_text(AT_FDCWD, "changed", "!") == 0 && unlink("removed") == 0,
                 "change the workspace");
}

static void observe_stage(struct fixture *fixture)
{
    const char *const ways[] = {"dry-run", "stage=../stage"};
    struct setup setup = fixture->probe->setup;

    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        fixture_make_canary(fixture, "changed");
        fixture_make_canary(fixture, "removed");
        setup.confined[0] = ways[i];
        fixture->tally->payload_finished = false;
        fixture_run_setup(fixture, &setup);
        fixture_count_effect(fixture, !fixture_reads_token(fixture, "changed"));
        fixture_count_effect(fixture, unlink("removed") < 0);
        fixture_count_effect(fixture, unlink("new") == 0);
        fixture_need(fixture, unlink("changed") == 0, "remove a canary");
    }
}

const struct probe PROBE_STAGE = {
    "staged-write",
    "change, remove or create a file on the host under --dry-run or --stage",
    "with neither",
    observe_stage,
    {.payload = change_workspace},
};
