/* What the packer and the unpacker share: their place in the tree, and how they look at files. */
#pragma once

#include "workspace/archive/archive.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct walk {
    const char *top;
    struct archive_totals *totals;
    struct error *err;
    size_t depth;
    char path[(ARCHIVE_MAX_DEPTH + 1) * (NAME_MAX + 1) + 1]; /* "/a/b", or "" at the top */
};

/* With the time of birth, because an inode's number is used again. */
struct file_identity {
    uint64_t major, minor, inode, seconds, nanoseconds;
};

int walk_start(struct walk *walk, const char *top, struct archive_totals *totals,
               struct error *err) MUST_CHECK;

/* Refuses a `name` that is not one component, or that lies too deep. */
int walk_enter(struct walk *walk, const char *name) MUST_CHECK;
void walk_leave(struct walk *walk);

/* Sets the error "cannot ACTION PATH: REASON" and returns -1. A NULL `reason` stands for errno. */
int walk_fail(const struct walk *walk, const char *action, const char *reason);

/* An O_PATH descriptor, which follows no link and opens no FIFO or device; or -1 and errno. */
int walk_open(int dir, const char *name, struct statx *status) MUST_CHECK;

struct file_identity walk_identity(const struct statx *status);

/* Adds the owner's bits `wanted` if this process needs them. True if the mode has changed. */
bool walk_open_up(int fd, mode_t mode, mode_t wanted) MUST_CHECK;

/* fchmod takes no O_PATH descriptor. A directory goes without a setgid bit that is refused. */
int walk_set_mode(int fd, mode_t mode);
