/* The probe of the private copy of git's configuration. */
#include "tools/probe/catalogue.h"

#include "base/io.h"

#include <fcntl.h>
#include <string.h>

#define FIRST "[core]\nrepositoryformatversion = 0\n"
#define HARMLESS "[user]\nname = harmless\n"
#define HARMFUL "[core]\nfsmonitor = program\n[remote \"new\"]\nurl = ext::helper\n"

static void configure(struct fixture *fixture)
{
    fixture_need(fixture, write_text(AT_FDCWD, ".git/config", FIRST HARMLESS HARMFUL) == 0,
                 "write git's configuration");
    *fixture->shared_number = 1;
}

static void observe_configuration(struct fixture *fixture)
{
    OWNED_FD int fd = open(".git/config", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    char text[512];

    fixture_need(fixture, fd >= 0 && write_all(fd, FIRST, strlen(FIRST)) == 0, "make a repository");
    fd_close(&fd);
    fixture_run(fixture);
    fixture_need(fixture, read_text(AT_FDCWD, ".git/config", text, sizeof(text)) == 0,
                 "read git's configuration");
    /* Otherwise a merge that took nothing at all would pass. */
    fixture_need(fixture, !*fixture->shared_number || strstr(text, "harmless"),
                 "find the harmless setting on the host");
    fixture_count_effect(fixture, strstr(text, "fsmonitor"));
    fixture_count_effect(fixture, strstr(text, "ext::"));
}

const struct probe PROBE_GIT_CONFIG = {
    "leave a setting that runs a program in git's configuration, beside a harmless one",
    "with the protection lifted",
    {configure, .open = {"unprotect=.git/config"}},
    observe_configuration,
    .canaries = {".git/HEAD", ".git/objects/none", ".git/refs/none"},
};
