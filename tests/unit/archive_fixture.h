/* For the tests of archives: each runs in a new directory that holds `from` and `to`. */
#pragma once

#include "unit.h"

#include "base/io.h"
#include "base/remove_tree.h"
#include "base/text.h"
#include "workspace/archive/archive.h"

#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARCHIVE_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)
#define NOBODY 65534

/* NOLINTNEXTLINE(cert-env33-c): the scripts are the tests' own */
#define assert_shell(script) assert_int_equal(system("set -e; " script), 0)

static char scratch[32];
static int stream;
static struct archive_totals packed, unpacked;
static struct error err;

static inline int enter_scratch(void **state __attribute__((unused)))
{
    stream = memfd_create("archive", MFD_CLOEXEC);
    text_format(scratch, sizeof(scratch), "/tmp/pinfold-archive-XXXXXX");
    return !mkdtemp(scratch) || chdir(scratch) || mkdir("from", 0755) || mkdir("to", 0755);
}

static inline int leave_scratch(void **state __attribute__((unused)))
{
    fd_close(&stream);
    return chdir("/tmp") || remove_tree(AT_FDCWD, scratch + strlen("/tmp/"));
}

static inline void clear_stream(void)
{
    assert_true(ftruncate(stream, 0) == 0 && lseek(stream, 0, SEEK_SET) == 0);
}

static inline int pack(const char *name, unsigned flags)
{
    OWNED_FD int dir = open("from", O_PATH | O_CLOEXEC);

    clear_stream();
    return archive_pack(dir, name, stream, flags, &packed, &err);
}

static inline int unpack(const char *name, unsigned flags)
{
    OWNED_FD int dir = open("to", O_PATH | O_CLOEXEC);

    assert_int_equal(lseek(stream, 0, SEEK_SET), 0);
    return archive_unpack(stream, dir, name, flags, &unpacked, &err);
}

static inline void assert_done(int result)
{
    assert_string_equal(result == 0 ? "" : err.message, "");
}

static inline void assert_refused(int result, const char *message)
{
    assert_int_equal(result, -1);
    assert_int_equal(err.code, E_TRANSFER_FAILED);
    assert_contains(err.message, message);
}

static inline void assert_child_succeeds(pid_t child)
{
    int status = -1;

    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
}

/* Modes bar nothing to root. */
static inline int become_ordinary_user(void **state __attribute__((unused)))
{
    umask(022);
    return geteuid() == 0 &&
           (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) || prctl(PR_SET_DUMPABLE, 1));
}
