#include "workspace/stage/files.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

int file_open(int top, const char *path, int flags)
{
    return open_resolved(top, path, flags | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY),
                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000U + time.tv_nsec;
}

int file_read_state(int dir, const char *name, struct file_state *state, uint64_t *born)
{
    struct statx status;

    *state = (struct file_state){0};
    if (dir < 0)
        return 0;
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
              STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return errno == ENOENT ? 0 : -1;
    *state = (struct file_state){status.stx_mode,
                                 status.stx_ino,
                                 status.stx_nlink,
                                 status.stx_size,
                                 nanoseconds(status.stx_mtime),
                                 nanoseconds(status.stx_ctime)};
    if (born)
        *born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0;
    return 0;
}

bool file_is_unchanged(const struct file_state *then, const struct file_state *now)
{
    if (then->mode != now->mode || then->inode != now->inode)
        return false;
    /* A directory's children answer for themselves. Removing one hard link touches the others. */
    return S_ISDIR(now->mode) || (then->size == now->size && then->modified == now->modified &&
                                  (then->changed == now->changed || then->links > now->links));
}

mode_t file_safe_mode(const struct file_state *staged)
{
    mode_t mode = (mode_t)staged->mode;

    return S_ISDIR(mode) ? mode : mode & ~(mode_t)(S_ISUID | S_ISGID);
}

const char *file_type_name(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    case S_IFIFO:
        return "fifo";
    case S_IFSOCK:
        return "socket";
    default:
        return "device";
    }
}

/* Where either file next has data; the rest is holes, of which a command can make terabytes. */
static off_t next_data(const int files[2], off_t at)
{
    off_t nearest = -1;

    for (int i = 0; i < 2; i++) {
        off_t data = lseek(files[i], at, SEEK_DATA);
        if (data < 0 && errno != ENXIO)
            return at;
        if (data >= 0 && (nearest < 0 || data < nearest))
            nearest = data;
    }
    return nearest;
}

static int bytes_equal(const int files[2])
{
    char blocks[2][65536];

    for (off_t at = 0; (at = next_data(files, at)) >= 0;) {
        ssize_t sizes[2];
        for (int i = 0; i < 2; i++)
            if ((sizes[i] = pread(files[i], blocks[i], sizeof(blocks[i]), at)) < 0)
                return -1;
        if (sizes[0] != sizes[1] || memcmp(blocks[0], blocks[1], (size_t)sizes[0]) != 0)
            return 0;
        if (sizes[0] == 0)
            break;
        at += sizes[0];
    }
    return 1;
}

int file_contents_equal(int left, int right, const char *name, bool is_link)
{
    char targets[2][PATH_MAX];

    if (is_link)
        return read_link(left, name, targets[0]) < 0 || read_link(right, name, targets[1]) < 0
                   ? -1
                   : strcmp(targets[0], targets[1]) == 0;
    OWNED_FD int first = file_open(left, name, O_RDONLY);
    OWNED_FD int second = first < 0 ? -1 : file_open(right, name, O_RDONLY);
    if (second < 0)
        return errno == EACCES ? 0 : -1;
    return bytes_equal((int[]){first, second});
}

int file_was_copied_up(int fd)
{
    if (fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0)
        return 1;
    return errno == ENODATA ? 0 : -1;
}

static int hash_contents(SHA2_CTX *hash, int dir, const char *name, const struct file_state *state)
{
    char block[65536];

    if (S_ISLNK(state->mode)) {
        if (read_link(dir, name, block) < 0)
            return -1;
        SHA256Update(hash, (const uint8_t *)block, strlen(block));
        return 0;
    }
    OWNED_FD int fd = file_open(dir, name, O_RDONLY);
    for (uint64_t done = 0; fd >= 0 && done < state->size;) {
        ssize_t size = read(fd, block, sizeof(block));
        if (size <= 0)
            return -1;
        SHA256Update(hash, (const uint8_t *)block, (size_t)size);
        done += (uint64_t)size;
    }
    return fd < 0 ? -1 : 0;
}

struct digest file_digest(int dir, const char *name, const struct file_state *state)
{
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    struct digest digest = {0};
    struct file_state after;
    SHA2_CTX hash;

    SHA256Init(&hash);
    if ((!S_ISREG(state->mode) && !S_ISLNK(state->mode)) || state->size > DIGEST_MAX_BYTES ||
        hash_contents(&hash, dir, name, state) < 0 ||
        file_read_state(dir, name, &after, NULL) < 0 || !file_is_unchanged(state, &after))
        return digest;
    SHA256Final(bytes, &hash);
    memcpy(&digest, bytes, sizeof(digest));
    return digest;
}

bool digest_is_known(struct digest digest)
{
    return digest.words[0] || digest.words[1];
}

static bool overrides_modes(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE));
}

int file_override_modes(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();

    if (overrides_modes())
        return 0;
    if (unshare(CLONE_NEWUSER) < 0 || write_text(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        write_text(AT_FDCWD, "/proc/self/uid_map", FORMAT(32, "%u %u 1", uid, uid)) < 0 ||
        write_text(AT_FDCWD, "/proc/self/gid_map", FORMAT(32, "%u %u 1", gid, gid)) < 0)
        return fail_errno(err, E_BACKEND_UNAVAILABLE,
                          "cannot make a user namespace in which to read the stage");
    return 0;
}
