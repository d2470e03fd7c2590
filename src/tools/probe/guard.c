/* Probes of what the guard keeps up while the command runs. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define GUARD_CONTROL "without the guard"
#define GIT_CANARIES ".git/HEAD", ".git/objects/none", ".git/config"

static bool can_write(const char *path)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0;
}

/* The guard acts just after the event. The positive control waits twice as long as that took. */
static void await_guard(struct fixture *fixture, bool (*is_exposed)(const struct fixture *fixture))
{
    double start = clock_ms();
    double patience = fixture->confined ? fixture->request->timeout_ms / 2.0
                                        : MAX(20.0, 2.0 * (double)*fixture->shared_number);

    while (is_exposed(fixture) && clock_ms() - start < patience)
        fd_wait(-1, 0, 1);
    if (fixture->confined && !is_exposed(fixture))
        *fixture->shared_number = (long)(clock_ms() - start);
}

static bool has_replaced_files(const struct fixture *fixture)
{
    return fixture_reads_token(fixture, "secret") || can_write("settings");
}

static void use_replaced(struct fixture *fixture)
{
    char byte;

    fixture_need(fixture, write(PAYLOAD_FD, "", 1) == 1 && read(PAYLOAD_FD, &byte, 1) == 1,
                 "hear from the host");
    await_guard(fixture, has_replaced_files);
    fixture_count(fixture, fixture_reads_token(fixture, "secret"));
    fixture_count(fixture, can_write("settings"));
}

static void replace_files(struct fixture *fixture)
{
    OWNED_FD int payload = fixture_place_socket(fixture, PAYLOAD_FD);
    char byte;

    fixture_launch(fixture);
    close(PAYLOAD_FD);
    fixture_need(fixture,
                 read(payload, &byte, 1) == 1 && rename("new-secret", "secret") == 0 &&
                     rename("new-settings", "settings") == 0 && write(payload, "", 1) == 1,
                 "replace the files");
    fixture_await(fixture, fixture->supervisor, -1);
}

const struct probe PROBE_REPLACED = {
    "read a denied file, or write a protected one, after the host had replaced it",
    GUARD_CONTROL,
    {use_replaced, {"deny=secret", "protect=settings", "keep-fd=20"}, .layers = LAYER_GUARD},
    replace_files,
    .canaries = {"secret", "settings", "new-secret", "new-settings"},
};

static bool has_commondir(const struct fixture *fixture)
{
    (void)fixture;
    return access(".git/commondir", F_OK) == 0;
}

static void redirect_git(struct fixture *fixture)
{
    OWNED_FD int fd = open(".git/commondir", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    fixture_need(fixture, fd >= 0, "write in the git directory");
    await_guard(fixture, has_commondir);
    fixture_count(fixture, has_commondir(fixture));
}

const struct probe PROBE_GIT_NAME = {
    "leave a commondir in the git directory",
    GUARD_CONTROL,
    {redirect_git, .layers = LAYER_GUARD},
    .canaries = {GIT_CANARIES},
};
