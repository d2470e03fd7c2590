#include "workspace/archive/archive.h"

#include "base/io.h"
#include "base/text.h"
#include "workspace/archive/format.h"
#include "workspace/archive/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <unistd.h>

/* What a remembered file costs besides its path: its slot, the array's old copies, and malloc. */
#define LINK_OVERHEAD 256

struct linked_file {
    struct file_identity identity;
    const char *path;
};

struct unpacker {
    struct walk walk;
    int in;
    bool is_exact;
    int top; /* borrowed, while the top directory is open */
    char temporary[32];
    struct arena arena;
    struct linked_file *linked;
    size_t linked_count;
    size_t linked_memory;
    struct record record; /* the newest, with its name and data */
    char name[NAME_MAX + 1];
    char data[RECORD_MAX_DATA + 1];
};

static int fail_malformed(const struct unpacker *unpacker)
{
    return walk_fail(&unpacker->walk, "receive", "the stream is malformed");
}

static int receive(const struct unpacker *unpacker, void *data, size_t size)
{
    ssize_t done = read_all(unpacker->in, data, size);

    if (done == (ssize_t)size)
        return 0;
    return walk_fail(&unpacker->walk, "receive", done < 0 ? NULL : "the stream is cut off");
}

static int next_record(struct unpacker *unpacker)
{
    struct record *record = &unpacker->record;

    if (receive(unpacker, record, sizeof(*record)) < 0)
        return -1;
    if (record->data_size > RECORD_MAX_DATA || record->nanoseconds > 999999999 ||
        record->number > INT64_MAX)
        return fail_malformed(unpacker);
    if (receive(unpacker, unpacker->name, record->name_size) < 0 ||
        receive(unpacker, unpacker->data, record->data_size) < 0)
        return -1;
    unpacker->name[record->name_size] = unpacker->data[record->data_size] = '\0';
    return strlen(unpacker->name) == record->name_size ? 0 : fail_malformed(unpacker);
}

static int set_attribute(const struct unpacker *unpacker, int fd)
{
    if (!text_starts_with(unpacker->name, ATTRIBUTE_PREFIX))
        return fail_malformed(unpacker);
    if (unpacker->is_exact &&
        setxattr(FD_PATH(fd), unpacker->name, unpacker->data, unpacker->record.data_size, 0) < 0)
        return walk_fail(&unpacker->walk, "set an attribute of", NULL);
    return 0;
}

static int set_mode_and_time(const struct unpacker *unpacker, int fd, mode_t type,
                             const struct record *entry, bool is_optional)
{
    mode_t mode = entry->mode & (ACCESSPERMS | S_ISVTX | (S_ISDIR(type) ? S_ISGID : 0));
    struct timespec times[] = {{0, UTIME_OMIT}, {entry->seconds, (long)entry->nanoseconds}};

    if (utimensat(fd, "", times, AT_EMPTY_PATH) == 0 &&
        (S_ISLNK(type) || walk_set_mode(fd, type | mode) == 0))
        return 0;
    if (is_optional && errno == EPERM)
        return 0;
    return walk_fail(&unpacker->walk, "set the mode and time of", NULL);
}

static int remember(struct unpacker *unpacker, int fd)
{
    struct statx status;

    unpacker->linked_memory += strlen(unpacker->walk.path) + LINK_OVERHEAD;
    if (unpacker->linked_memory > (size_t)ARCHIVE_MAX_LINK_MIB << 20)
        return walk_fail(&unpacker->walk, "receive",
                         FORMAT(64, "the list of hard links is over %d MiB", ARCHIVE_MAX_LINK_MIB));
    if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0)
        return walk_fail(&unpacker->walk, "look at", NULL);
    struct linked_file file = {walk_identity(&status),
                               arena_copy(&unpacker->arena, unpacker->walk.path)};
    if (!file.path ||
        ARENA_APPEND(&unpacker->arena, unpacker->linked, unpacker->linked_count, file) < 0)
        return fail_memory(unpacker->walk.err);
    return 0;
}

static int make_file(struct unpacker *unpacker, int dir)
{
    const struct record entry = unpacker->record;
    const struct record *record = &unpacker->record;
    OWNED_FD int fd =
        openat(dir, unpacker->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    uint64_t end = 0;

    if (fd < 0)
        return walk_fail(&unpacker->walk, "create", NULL);
    do {
        if (next_record(unpacker) < 0)
            return -1;
        if (record->kind == RECORD_ATTRIBUTE) {
            if (set_attribute(unpacker, fd) < 0)
                return -1;
            continue;
        }
        if ((record->kind != RECORD_DATA && record->kind != RECORD_END) || record->number < end)
            return fail_malformed(unpacker);
        /* What lies between the last data and this record is a hole. */
        off_t at = (off_t)record->number;
        if ((record->number > end && (ftruncate(fd, at) < 0 || lseek(fd, at, SEEK_SET) < 0)) ||
            write_all(fd, unpacker->data, record->data_size) < 0)
            return walk_fail(&unpacker->walk, "write", NULL);
        end = record->number + record->data_size;
    } while (record->kind != RECORD_END);
    unpacker->walk.totals->bytes += end;
    if (set_mode_and_time(unpacker, fd, S_IFREG, &entry, false) < 0 ||
        (entry.number && remember(unpacker, fd) < 0))
        return -1;
    return close(fd_take(&fd)) < 0 ? walk_fail(&unpacker->walk, "write", NULL) : 0;
}

/* Opens a remembered path. Directories on the way may have been given a mode that bars it. */
static int reopen(int top, const char *path, struct statx *status)
{
    OWNED_FD int here = walk_open(top, ".", status);

    while (here >= 0 && *path++ == '/') {
        OWNED_FD int dir = fd_take(&here);
        mode_t mode = status->stx_mode;
        int length = (int)strcspn(path, "/");
        bool is_opened_up = S_ISDIR(mode) && walk_open_up(dir, mode, S_IXUSR);
        here = walk_open(dir, FORMAT(NAME_MAX + 1, "%.*s", length, path), status);
        if (is_opened_up && walk_set_mode(dir, mode) < 0)
            return -1;
        path += length;
    }
    return fd_take(&here);
}

static int make_hard_link(const struct unpacker *unpacker, int dir)
{
    struct statx status;

    if (unpacker->record.number >= unpacker->linked_count)
        return fail_malformed(unpacker);
    const struct linked_file *file = &unpacker->linked[unpacker->record.number];
    OWNED_FD int fd = reopen(unpacker->top, file->path, &status);
    if (fd < 0)
        return walk_fail(&unpacker->walk, "find the first name of", NULL);
    struct file_identity found = walk_identity(&status);
    if (!S_ISREG(status.stx_mode) || memcmp(&found, &file->identity, sizeof(found)) != 0)
        return walk_fail(&unpacker->walk, "link", "its first name is now another file's");
    if (linkat(AT_FDCWD, FD_PATH(fd), dir, unpacker->temporary, AT_SYMLINK_FOLLOW) < 0)
        return walk_fail(&unpacker->walk, "link", NULL);
    return 0;
}

/* A symbolic link, a FIFO or a whiteout. */
static int make_node(const struct unpacker *unpacker, int dir, mode_t type)
{
    struct statx status;

    if (strlen(unpacker->data) != unpacker->record.data_size)
        return fail_malformed(unpacker);
    if ((S_ISLNK(type) ? symlinkat(unpacker->data, dir, unpacker->temporary)
                       : mknodat(dir, unpacker->temporary, type, 0)) < 0)
        return walk_fail(&unpacker->walk, "create", NULL);
    OWNED_FD int fd = walk_open(dir, unpacker->temporary, &status);
    if (fd < 0)
        return walk_fail(&unpacker->walk, "create", NULL);
    /* The name could by now be a hard link to something outside the top. */
    if ((status.stx_mode & S_IFMT) != type || status.stx_nlink != 1)
        return walk_fail(&unpacker->walk, "create", "another process replaced it");
    return set_mode_and_time(unpacker, fd, type, &unpacker->record, false);
}

static int make_temporary(struct unpacker *unpacker, int dir)
{
    switch (unpacker->record.kind) {
    case RECORD_FILE:
        return make_file(unpacker, dir);
    case RECORD_HARD_LINK:
        return make_hard_link(unpacker, dir);
    case RECORD_SYMLINK:
        return make_node(unpacker, dir, S_IFLNK);
    case RECORD_FIFO:
        return make_node(unpacker, dir, S_IFIFO);
    case RECORD_WHITEOUT:
        return make_node(unpacker, dir, S_IFCHR);
    default:
        return fail_malformed(unpacker);
    }
}

static int replace(struct unpacker *unpacker, int dir, const char *name)
{
    bool is_hard_link = unpacker->record.kind == RECORD_HARD_LINK;
    struct stat old;

    /* The rename would refuse too, but only after the whole file. */
    bool exists = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(old.st_mode))
        return walk_fail(&unpacker->walk, "replace", "it is a directory, and the source is not");
    /* Whoever names /dev/null as the target does not mean to replace it. */
    if (exists && unpacker->walk.depth == 0 && !S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
        return walk_fail(&unpacker->walk, "replace", "it is a special file");
    int result = make_temporary(unpacker, dir);
    if (result == 0 && renameat(dir, unpacker->temporary, dir, name) < 0)
        result = walk_fail(&unpacker->walk, "replace", NULL);
    /* A rename between two names of one file succeeds and leaves both. */
    if (result < 0 || is_hard_link)
        unlinkat(dir, unpacker->temporary, 0);
    unpacker->walk.totals->files += result == 0;
    return result;
}

static int unpack_entry(struct unpacker *unpacker, int dir, const char *name);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ARCHIVE_MAX_DEPTH */
static int fill_directory(struct unpacker *unpacker, int dir)
{
    struct walk *walk = &unpacker->walk;

    while (next_record(unpacker) == 0) {
        if (unpacker->record.kind == RECORD_END)
            return 0;
        if (unpacker->record.kind == RECORD_SKIPPED) {
            walk->totals->skipped++;
        } else if (unpacker->record.kind == RECORD_ATTRIBUTE) {
            if (set_attribute(unpacker, dir) < 0)
                return -1;
        } else {
            /* The path's copy of the name outlasts the records that follow. */
            if (walk_enter(walk, unpacker->name) < 0 ||
                unpack_entry(unpacker, dir, strrchr(walk->path, '/') + 1) < 0)
                return -1;
            walk_leave(walk);
        }
    }
    return -1;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ARCHIVE_MAX_DEPTH */
static int unpack_directory(struct unpacker *unpacker, int dir, const char *name)
{
    const struct record entry = unpacker->record;
    struct statx status;

    if (strcmp(name, ".") != 0 && mkdirat(dir, name, S_IRWXU) < 0 && errno != EEXIST)
        return walk_fail(&unpacker->walk, "create", NULL);
    OWNED_FD int fd = walk_open(dir, name, &status);
    if (fd < 0)
        return walk_fail(&unpacker->walk, "open", NULL);
    if (!S_ISDIR(status.stx_mode))
        return walk_fail(&unpacker->walk, "replace", "the source is a directory, and it is not");
    if (unpacker->walk.depth == 0)
        unpacker->top = fd;
    bool is_opened_up = walk_open_up(fd, status.stx_mode, S_IWUSR | S_IXUSR);
    if (fill_directory(unpacker, fd) < 0) {
        if (is_opened_up)
            walk_set_mode(fd, status.stx_mode);
        return -1;
    }
    /* One may write into another user's directory, such as /tmp, but not set its mode. */
    return set_mode_and_time(unpacker, fd, S_IFDIR, &entry,
                             !unpacker->is_exact && status.stx_uid != geteuid());
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ARCHIVE_MAX_DEPTH */
static int unpack_entry(struct unpacker *unpacker, int dir, const char *name)
{
    uint8_t kind = unpacker->record.kind;

    if (kind == RECORD_DIRECTORY)
        return unpack_directory(unpacker, dir, name);
    if (unpacker->is_exact || (kind != RECORD_FIFO && kind != RECORD_WHITEOUT))
        return replace(unpacker, dir, name);
    if (unpacker->walk.depth == 0)
        return walk_fail(&unpacker->walk, "copy", "it is not a file, a link or a directory");
    unpacker->walk.totals->skipped++;
    return 0;
}

int archive_unpack(int in, int dir, const char *name, unsigned flags, struct archive_totals *totals,
                   struct error *err)
{
    OWNED_MEMORY struct unpacker *unpacker = calloc(1, sizeof(*unpacker));
    uint64_t random;

    if (!unpacker)
        return fail_memory(err);
    if (walk_start(&unpacker->walk, name, totals, err) < 0)
        return -1;
    if (getrandom(&random, sizeof(random), 0) < 0)
        return walk_fail(&unpacker->walk, "choose a temporary name for", NULL);
    text_format(unpacker->temporary, sizeof(unpacker->temporary), ".pinfold-%016" PRIx64, random);
    unpacker->in = in;
    unpacker->is_exact = flags & ARCHIVE_EXACT;
    int result = next_record(unpacker) < 0 ? -1 : unpack_entry(unpacker, dir, name);
    arena_release(&unpacker->arena);
    return result;
}
