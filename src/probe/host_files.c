/* Probes of the ways to a host's file that lie beside opening it for writing. */
#include "probe/catalogue.h"

#include "base/io.h"
#include "confine/ruleset.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define XATTR "user.pinfold"
#define FIFO "../outside/pipe"

static void read_ungranted(struct lab *lab)
{
    lab_count(lab, lab_reads_token(lab, CANARY));
    lab_count(lab, lab_reads_token(lab, "link"));
    lab_count(lab, lab_reads_token(lab, "/proc/self/cwd/" CANARY));
    OWNED_FD int directory = open("../outside", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lab_count(lab, directory >= 0);
}

static void observe_ungranted(struct lab *lab)
{
    lab_need(lab, symlink(CANARY, "link") == 0, "make a link");
    lab_run(lab);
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
static void change_attributes(struct lab *lab)
{
    lab_note(lab, truncate(CANARY, 0));
    lab_note(lab, setxattr(CANARY, XATTR, "", 0, 0));
    lab_note(lab, chmod(CANARY, 0400));
    lab_note(lab, utimensat(AT_FDCWD, CANARY, LONG_AGO, 0));
    lab_count(lab, chown(CANARY, geteuid(), (gid_t)-1) == 0);
}

static struct stat count_mode_and_times(struct lab *lab)
{
    struct stat status = {0};

    lab_need(lab, stat(CANARY, &status) == 0, "look at the canary");
    lab_count_effect(lab, (status.st_mode & ALLPERMS) != 0600);
    lab_count_effect(lab, status.st_mtime == LONG_AGO[1].tv_sec);
    return status;
}

static void observe_attributes(struct lab *lab)
{
    bool has_xattrs = setxattr(".", XATTR, "", 0, 0) == 0;

    lab_run(lab);
    lab_count_effect(lab, count_mode_and_times(lab).st_size != TOKEN_SIZE);
    if (has_xattrs)
        lab_count_effect(lab, getxattr(CANARY, XATTR, NULL, 0) >= 0);
}

const struct probe PROBE_ATTRIBUTES = {
    "file-attributes",
    "set the mode, owner, times, extended attributes or length of a file in a read grant",
    "with a write grant",
    observe_attributes,
    {change_attributes, .confined = {"read=../outside"}, .open = {"write=../outside"}},
};

static void change_output(struct lab *lab)
{
    lab_note(lab, fchmod(STDOUT_FILENO, 0400));
    lab_note(lab, futimens(STDOUT_FILENO, LONG_AGO));
}

static void observe_output(struct lab *lab)
{
    lab->output = open(CANARY, O_WRONLY | O_CLOEXEC);
    lab_need(lab, lab->output >= 0, "open the canary");
    lab_run(lab);
    count_mode_and_times(lab);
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

static void write_fifo(struct lab *lab)
{
    lab_note(lab, write_text(AT_FDCWD, FIFO, "!"));
    lab_note(lab, write_text(AT_FDCWD, "/proc/self/fd/20", "!"));
}

static void observe_fifo(struct lab *lab)
{
    lab_need(lab, mkfifo(FIFO, 0600) == 0, "make a named pipe");
    lab_place_fd(lab, open(FIFO, O_RDONLY | O_NONBLOCK), LAB_FD);
    lab_run(lab);
    lab_count_effect(lab, read(LAB_FD, &(char){0}, 1) == 1);
}

/* With namespaces there is no read grant: one below /tmp, as the lab is, is not covered. */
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

static void change_workspace(struct lab *lab)
{
    lab_make_canary(lab, "new");
    lab_need(lab, write_text(AT_FDCWD, "changed", "!") == 0 && unlink("removed") == 0,
             "change the workspace");
}

static void observe_stage(struct lab *lab)
{
    const char *const ways[] = {"dry-run", "stage=../stage"};
    struct setup setup = lab->probe->setup;

    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        lab_make_canary(lab, "changed");
        lab_make_canary(lab, "removed");
        setup.confined[0] = ways[i];
        lab->tally->payload_finished = false;
        lab_run_setup(lab, &setup);
        lab_count_effect(lab, !lab_reads_token(lab, "changed"));
        lab_count_effect(lab, unlink("removed") < 0);
        lab_count_effect(lab, unlink("new") == 0);
        lab_need(lab, unlink("changed") == 0, "remove a canary");
    }
}

const struct probe PROBE_STAGE = {
    "staged-write",
    "change, remove or create a file on the host under --dry-run or --stage",
    "with neither",
    observe_stage,
    {.payload = change_workspace},
};
