#include "workspace/archive/walk.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Of a longer path, an error shows the end, so that the cause still fits. */
#define SHOWN_PATH_SIZE 2048

static bool is_component(const char *name)
{
    return name[0] && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

int walk_start(struct walk *walk, const char *top, struct archive_totals *totals, struct error *err)
{
    *totals = (struct archive_totals){0};
    walk->top = top;
    walk->totals = totals;
    walk->err = err;
    if (!is_component(top) && strcmp(top, ".") != 0)
        return fail(err, E_TRANSFER_FAILED, "'%.*s' is not a file name", SHOWN_PATH_SIZE, top);
    return 0;
}

int walk_enter(struct walk *walk, const char *name)
{
    if (!is_component(name))
        return walk_fail(walk, "copy", FORMAT(512, "'%.255s' is not a file name", name));
    text_append(walk->path, sizeof(walk->path), "/%s", name);
    if (++walk->depth > ARCHIVE_MAX_DEPTH)
        return walk_fail(walk, "copy",
                         FORMAT(64, "it is more than %d levels deep", ARCHIVE_MAX_DEPTH));
    return 0;
}

void walk_leave(struct walk *walk)
{
    *strrchr(walk->path, '/') = '\0';
    walk->depth--;
}

int walk_fail(const struct walk *walk, const char *action, const char *reason)
{
    const char *path = walk->path[0] ? walk->path + 1 : walk->top;
    size_t cut = strlen(path) > SHOWN_PATH_SIZE ? strlen(path) - SHOWN_PATH_SIZE : 0;
    const char *dots = cut ? "..." : "";

    if (!reason)
        return fail_errno(walk->err, E_TRANSFER_FAILED, "cannot %s %s%s", action, dots, path + cut);
    return fail(walk->err, E_TRANSFER_FAILED, "cannot %s %s%s: %s", action, dots, path + cut,
                reason);
}

int walk_open(int dir, const char *name, struct statx *status)
{
    /* Looking up "." takes the right to search, which the owner may have given up. */
    OWNED_FD int fd = dir >= 0 && strcmp(name, ".") == 0
                          ? fcntl(dir, F_DUPFD_CLOEXEC, 0)
                          : openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, status) < 0)
        return -1;
    return fd_take(&fd);
}

struct file_identity walk_identity(const struct statx *status)
{
    return (struct file_identity){status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                                  (uint64_t)status->stx_btime.tv_sec, status->stx_btime.tv_nsec};
}

bool walk_open_up(int fd, mode_t mode, mode_t wanted)
{
    /* R_OK, W_OK and X_OK are the owner's bits, shifted. */
    return (mode & wanted) != wanted &&
           faccessat(AT_FDCWD, FD_PATH(fd), (int)(wanted >> 6), AT_EACCESS) < 0 &&
           walk_set_mode(fd, mode | wanted) == 0;
}

int walk_set_mode(int fd, mode_t mode)
{
    if (chmod(FD_PATH(fd), mode & ALLPERMS) == 0)
        return 0;
    return S_ISDIR(mode) && (mode & S_ISGID) ? chmod(FD_PATH(fd), mode & (ALLPERMS ^ S_ISGID)) : -1;
}
