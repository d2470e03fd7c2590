#include "workspace/archive/archive.h"

#include "base/io.h"
#include "base/text.h"
#include "workspace/archive/format.h"
#include "workspace/archive/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

struct linked_file {
    struct file_identity identity;
    uint64_t number;
};

struct packer {
    struct walk walk;
    int out;
    unsigned flags;
    void *linked; /* a tsearch tree of struct linked_file */
    uint64_t linked_count;
    size_t used;
    char output[sizeof(struct record) + NAME_MAX + RECORD_MAX_DATA];
    char data[RECORD_MAX_DATA];
    char attributes[XATTR_LIST_MAX];
};

static int flush(struct packer *packer)
{
    if (write_all(packer->out, packer->output, packer->used) < 0)
        return walk_fail(&packer->walk, "send", NULL);
    packer->used = 0;
    return 0;
}

/* The record's data is in `packer->data`. The newest record waits, so a failure never sends all. */
static int put(struct packer *packer, struct record record, const char *name)
{
    record.name_size = (uint8_t)strlen(name);
    size_t size = sizeof(record) + record.name_size + record.data_size;

    if (size > sizeof(packer->output) - packer->used && flush(packer) < 0)
        return -1;
    char *next = mempcpy(packer->output + packer->used, &record, sizeof(record));
    memcpy(mempcpy(next, name, record.name_size), packer->data, record.data_size);
    packer->used += size;
    return 0;
}

static int put_entry(struct packer *packer, struct record record, const char *name,
                     const struct statx *status)
{
    record.mode = status->stx_mode & ALLPERMS;
    record.seconds = status->stx_mtime.tv_sec;
    record.nanoseconds = status->stx_mtime.tv_nsec;
    packer->walk.totals->files += record.kind != RECORD_DIRECTORY;
    return put(packer, record, name);
}

static int skip(struct packer *packer)
{
    if (packer->walk.depth == 0)
        return walk_fail(&packer->walk, "copy", "it is not a file, a link or a directory");
    packer->walk.totals->skipped++;
    return put(packer, (struct record){RECORD_SKIPPED}, "");
}

static int skip_or_fail(struct packer *packer)
{
    if (errno == EACCES && packer->walk.depth > 0 && !(packer->flags & ARCHIVE_EXACT))
        return skip(packer);
    return walk_fail(&packer->walk, "read", NULL);
}

static int put_attributes(struct packer *packer, int fd)
{
    char *names = packer->attributes;
    ssize_t size = packer->flags & ARCHIVE_EXACT ? flistxattr(fd, names, XATTR_LIST_MAX) : 0;

    if (size < 0)
        return errno == ENOTSUP ? 0 : walk_fail(&packer->walk, "list the attributes of", NULL);
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        if (!text_starts_with(name, ATTRIBUTE_PREFIX))
            continue;
        ssize_t length = fgetxattr(fd, name, packer->data, XATTR_SIZE_MAX);
        if (length < 0 && errno != ENODATA)
            return walk_fail(&packer->walk, "read the attributes of", NULL);
        if (length >= 0 &&
            put(packer, (struct record){RECORD_ATTRIBUTE, .data_size = (uint32_t)length}, name) < 0)
            return -1;
    }
    return 0;
}

/* Reads no further than `size`, so that a file that keeps growing still ends. */
static int put_contents(struct packer *packer, int fd, off_t size)
{
    for (off_t at = 0, hole = 0; at < size;) {
        if (at >= hole) {
            off_t start = lseek(fd, at, SEEK_DATA);
            if ((start < 0 && errno == ENXIO) || start >= size) {
                /* The rest is a hole, or has been cut off. */
                off_t end = lseek(fd, 0, SEEK_END);
                size = MAX(at, MIN(end, size));
                break;
            }
            at = MAX(at, start);
            hole = lseek(fd, at, SEEK_HOLE);
            /* A file system may not tell of holes, and the file may have changed. */
            hole = hole > at ? MIN(hole, size) : size;
        }
        ssize_t done = pread(fd, packer->data, MIN((size_t)(hole - at), RECORD_MAX_DATA), at);
        if (done < 0)
            return walk_fail(&packer->walk, "read", NULL);
        struct record record = {RECORD_DATA, .data_size = (uint32_t)done, .number = (uint64_t)at};
        if (done == 0)
            size = at;
        else if (put(packer, record, "") < 0)
            return -1;
        at += done;
    }
    packer->walk.totals->bytes += (uint64_t)size;
    return put(packer, (struct record){RECORD_END, .number = (uint64_t)size}, "");
}

static int compare_identities(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct file_identity));
}

static int pack_file(struct packer *packer, int place, const char *name, const struct statx *status)
{
    /* By descriptor, as the name could be a device's by now. O_NONBLOCK waits for no lease. */
    OWNED_FD int fd = open(FD_PATH(place), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_linked = status->stx_nlink > 1;

    if (fd < 0)
        return skip_or_fail(packer);
    if (is_linked) {
        OWNED_MEMORY struct linked_file *file = malloc(sizeof(*file));
        if (file)
            *file = (struct linked_file){walk_identity(status), packer->linked_count};
        struct linked_file **first =
            file ? tsearch(file, &packer->linked, compare_identities) : NULL;
        if (!first)
            return fail_memory(packer->walk.err);
        if (*first != file)
            return put_entry(packer, (struct record){RECORD_HARD_LINK, .number = (*first)->number},
                             name, status);
        packer->linked_count++;
        file = NULL;
    }
    if (put_entry(packer, (struct record){RECORD_FILE, .number = is_linked}, name, status) < 0 ||
        put_attributes(packer, fd) < 0)
        return -1;
    return put_contents(packer, fd, (off_t)status->stx_size);
}

static int pack_entry(struct packer *packer, int dir, const char *name);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ARCHIVE_MAX_DEPTH */
static int pack_directory(struct packer *packer, int place, const char *name,
                          const struct statx *status)
{
    OWNED_FD int fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(arena_release) struct arena arena = {0};
    struct strings names = {0};

    /* ENOENT: it has been removed, so it is empty. */
    if ((fd < 0 || list_directory(fd, &arena, &names) < 0) && errno != ENOENT)
        return skip_or_fail(packer);
    if (put_entry(packer, (struct record){RECORD_DIRECTORY}, name, status) < 0 ||
        (fd >= 0 && put_attributes(packer, fd) < 0))
        return -1;
    fd_close(&fd);
    for (size_t i = 0; i < names.count; i++) {
        if (walk_enter(&packer->walk, names.items[i]) < 0 ||
            pack_entry(packer, place, names.items[i]) < 0)
            return -1;
        walk_leave(&packer->walk);
    }
    return put(packer, (struct record){RECORD_END}, "");
}

static int pack_other(struct packer *packer, int place, const char *name,
                      const struct statx *status)
{
    bool is_whiteout =
        S_ISCHR(status->stx_mode) && status->stx_rdev_major == 0 && status->stx_rdev_minor == 0;
    struct record record = {is_whiteout ? RECORD_WHITEOUT : RECORD_FIFO};

    if (S_ISLNK(status->stx_mode)) {
        if (read_link(place, "", packer->data) < 0)
            return skip_or_fail(packer);
        record = (struct record){RECORD_SYMLINK, .data_size = (uint32_t)strlen(packer->data)};
    } else if (!(packer->flags & ARCHIVE_EXACT) || !(is_whiteout || S_ISFIFO(status->stx_mode))) {
        return skip(packer);
    }
    return put_entry(packer, record, name, status);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by ARCHIVE_MAX_DEPTH */
static int pack_entry(struct packer *packer, int dir, const char *name)
{
    bool is_below_top = packer->walk.depth > 0;
    struct statx status;
    OWNED_FD int place = walk_open(dir, name, &status);

    if (place < 0)
        return is_below_top && errno == ENOENT ? 0 : skip_or_fail(packer);
    if (is_below_top && (packer->flags & ARCHIVE_ONE_MOUNT) &&
        (status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return skip(packer);
    bool is_directory = S_ISDIR(status.stx_mode);
    if (!is_directory && !S_ISREG(status.stx_mode))
        return pack_other(packer, place, name, &status);

    bool is_opened_up =
        (packer->flags & ARCHIVE_EXACT) &&
        walk_open_up(place, status.stx_mode, is_directory ? S_IRUSR | S_IXUSR : S_IRUSR);
    int result = is_directory ? pack_directory(packer, place, name, &status)
                              : pack_file(packer, place, name, &status);
    if (is_opened_up && walk_set_mode(place, status.stx_mode) < 0 && result == 0)
        return walk_fail(&packer->walk, "restore the mode of", NULL);
    return result;
}

int archive_pack(int dir, const char *name, int out, unsigned flags, struct archive_totals *totals,
                 struct error *err)
{
    OWNED_MEMORY struct packer *packer = calloc(1, sizeof(*packer));

    if (!packer)
        return fail_memory(err);
    packer->out = out;
    packer->flags = flags;
    bool has_failed = walk_start(&packer->walk, name, totals, err) < 0 ||
                      pack_entry(packer, dir, name) < 0 || flush(packer) < 0;
    tdestroy(packer->linked, free);
    return has_failed ? -1 : 0;
}
