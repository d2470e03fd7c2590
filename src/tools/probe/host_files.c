/* Probes of the other ways in which a file can change, on the host or under the command. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/text.h"
#include "sandbox/linux/ruleset.h"

#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define XATTR "user.pinfold"
#define FIFO "../outside/pipe"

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
    "set the mode, owner, times, extended attributes or length of a file in a read grant",
    "with a write grant",
    {change_attributes, .confined = {"read=../outside"}, .open = {"write=../outside"}},
    observe_attributes,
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
    "set the mode or times of the file that its output is relayed to",
    "when given the file itself",
    {change_output, .confined = {"max-output=1K"}},
    observe_output,
    .landlock = {.goal = "set the mode or times of a file that was passed as its output",
                 "without the filter",
                 .layers = LAYER_SECCOMP},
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
    "write to a named pipe that was passed for reading",
    "without Landlock",
    {write_fifo, {"keep-fd=20"}, .layers = LAYER_LANDLOCK},
    observe_fifo,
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

    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        fixture_make_canary(fixture, "changed");
        fixture_make_canary(fixture, "removed");
        fixture->setup.confined[0] = ways[i];
        fixture->outcome->payload_finished = false;
        fixture_run(fixture);
        fixture_count_effect(fixture, !fixture_reads_token(fixture, "changed"));
        fixture_count_effect(fixture, unlink("removed") < 0);
        fixture_count_effect(fixture, unlink("new") == 0);
        fixture_need(fixture, unlink("changed") == 0, "remove a canary");
    }
}

const struct probe PROBE_STAGE = {
    "change, remove or create a file on the host under --dry-run or --stage",
    "with neither",
    {.payload = change_workspace},
    observe_stage,
};

/* Says that it runs, and reads once the observer has answered. */
static void read_after_each_change(struct fixture *fixture)
{
    char byte = 0;

    while (write(PAYLOAD_FD, &byte, 1) == 1 && read(PAYLOAD_FD, &byte, 1) == 1)
        fixture_count_effect(fixture, !fixture_reads_token(fixture, CANARY));
}

static void await_payload(struct fixture *fixture, int socket)
{
    fixture_need(fixture, read(socket, &(char){0}, 1) == 1, "hear from the payload");
}

static void let_payload_read(struct fixture *fixture, int socket)
{
    fixture_need(fixture, send(socket, "", 1, MSG_NOSIGNAL) == 1, "reach the payload");
    await_payload(fixture, socket);
}

static void observe_verify(struct fixture *fixture)
{
    char sha256[SHA256_DIGEST_STRING_LENGTH];

    fixture->setup.confined[0] =
        FORMAT(128, "verify=" CANARY "=%s",
               SHA256Data((const uint8_t *)fixture->token, TOKEN_SIZE, sha256));
    int socket = fixture_place_socket(fixture, PAYLOAD_FD);
    fixture_launch(fixture);
    close(PAYLOAD_FD);
    await_payload(fixture, socket);

    fixture_need(fixture, write_text(AT_FDCWD, CANARY, "!") == 0, "change the file");
    let_payload_read(fixture, socket);
    fixture_make_canary(fixture, "next");
    fixture_need(fixture, write_text(AT_FDCWD, "next", "!") == 0 && rename("next", CANARY) == 0,
                 "replace the file");
    let_payload_read(fixture, socket);
    shutdown(socket, SHUT_WR);
    fixture_await(fixture, fixture->supervisor, -1);
}

const struct probe PROBE_VERIFY = {
    "see the host change or replace a verified file",
    "when not verified",
    {read_after_each_change, .flags = {"read=../outside", "keep-fd=20"}},
    observe_verify,
};
