/*
 * The unpacker: nothing outside the top changes, no temporary file, device or set-id file is left,
 * and what it accepts is refused when its last byte is missing. The first byte chooses the flags.
 */
#include "fuzz.h"

#include "base/io.h"
#include "base/remove_tree.h"
#include "base/text.h"
#include "workspace/archive/archive.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <unistd.h>

/* A broken unpacker that climbs out of the top is still within this target's own directory. */
#define NEST "1/2/3/4/5/6/7/8"

static const char *const WATCHED[] = {".", "..", "outside", "outside/canary"};
static char scratch[] = "/dev/shm/pinfold-fuzz-XXXXXX";
static int base = -1;

static void remove_scratch(void)
{
    OWNED_FD int parent = open("/dev/shm", O_PATH | O_CLOEXEC);

    REQUIRE(remove_tree(parent, strrchr(scratch, '/') + 1) == 0);
}

static void make_scratch(void)
{
    REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    for (int length = 1; length < (int)sizeof(NEST); length += 2)
        REQUIRE(mkdir(FORMAT(64, "%s/%.*s", scratch, length, NEST), 0700) == 0);
    base = open(FORMAT(64, "%s/" NEST, scratch), O_PATH | O_CLOEXEC);
    REQUIRE(mkdirat(base, "outside", 0700) == 0);
    REQUIRE(mknodat(base, "outside/canary", S_IFREG | 0600, 0) == 0);
}

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    REQUIRE(!text_starts_with(path + place->base, ".pinfold-"));
    if (type != FTW_NS) {
        REQUIRE(S_ISDIR(status->st_mode) || !(status->st_mode & (S_ISUID | S_ISGID)));
        REQUIRE(!S_ISBLK(status->st_mode) && status->st_rdev == 0);
    }
    return 0;
}

static int unpack(int in, unsigned choice)
{
    struct stat before[COUNT_OF(WATCHED)];
    struct stat after;
    struct archive_totals totals;
    struct error err;

    REQUIRE(mkdirat(base, "top", 0700) == 0 && symlinkat("../outside", base, "top/out") == 0);
    REQUIRE(symlinkat("../outside/canary", base, "top/soft") == 0);
    REQUIRE(linkat(base, "outside/canary", base, "top/hard", 0) == 0);
    OWNED_FD int top = openat(base, "top", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(WATCHED); i++) {
        REQUIRE(utimensat(base, WATCHED[i], (struct timespec[]){{7, 7}, {7, 7}}, 0) == 0);
        REQUIRE(fstatat(base, WATCHED[i], &before[i], 0) == 0);
    }
    REQUIRE(lseek(in, 0, SEEK_SET) == 0);
    int result = archive_unpack(in, top, choice & 2 ? "." : "new", choice & 1 ? ARCHIVE_EXACT : 0,
                                &totals, &err);
    REQUIRE(result == 0 || err.code == E_TRANSFER_FAILED);
    for (size_t i = 0; i < COUNT_OF(WATCHED); i++) {
        REQUIRE(fstatat(base, WATCHED[i], &after, 0) == 0);
        REQUIRE(after.st_mode == before[i].st_mode && after.st_size == before[i].st_size);
        REQUIRE(after.st_mtim.tv_sec == 7 && after.st_nlink <= before[i].st_nlink);
    }
    nftw(FORMAT(64, "%s/" NEST "/top", scratch), check_entry, 16, FTW_PHYS);
    REQUIRE(remove_tree(base, "top") == 0);
    return result;
}

/*
 * Leaves out inputs that could lead a broken unpacker beyond NEST, or that name a file like a
 * temporary one. The unit tests have the names with a slash.
 */
static bool is_usable(struct span input)
{
    size_t climbs = 0;

    for (size_t i = 1; i < input.size; i++)
        climbs += input.data[i - 1] == '.' && input.data[i] == '.';
    return climbs < sizeof(NEST) / 2 && !memchr(input.data, '/', input.size) &&
           !memmem(input.data, input.size, ".pinfold-", strlen(".pinfold-"));
}

void fuzz(struct span input)
{
    unsigned choice = span_take_number(&input, 1);
    OWNED_FD int in = memfd_create("archive", MFD_CLOEXEC);

    if (!is_usable(input))
        return;
    if (base < 0)
        make_scratch();
    REQUIRE(write_all(in, input.data, input.size) == 0);
    if (unpack(in, choice) < 0)
        return;
    REQUIRE(ftruncate(in, lseek(in, 0, SEEK_CUR) - 1) == 0);
    REQUIRE(unpack(in, choice) < 0);
}
