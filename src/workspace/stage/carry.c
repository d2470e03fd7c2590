#include "workspace/stage/carry.h"

#include "base/io.h"
#include "base/text.h"
#include "workspace/stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* One path on its way to the host. It is made under the `spare` name, and then renamed. */
struct load {
    const struct item *item;
    int host;
    int stage;
    const char *name;
    const char *spare;
    bool is_placed; /* a new file can be linked in under its own name */
};

static int check_unchanged(int dir, const char *name, const struct item *item)
{
    struct mark now;

    if (file_mark(dir, name, &now, NULL) < 0)
        return -1;
    errno = ESTALE;
    return mark_holds(&item->host, &now) ? 0 : -1;
}

static int open_unchanged(const struct survey *survey, const struct item *item, const char **name)
{
    OWNED_FD int dir = survey_open_parent(survey, item, SIDE_HOST, name);

    return dir < 0 || check_unchanged(dir, *name, item) < 0 ? -1 : fd_take(&dir);
}

static int remove_name(int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR ? unlinkat(dir, name, AT_REMOVEDIR) : -1;
}

int carry_removal(const struct survey *survey, const struct item *item)
{
    const char *name;
    OWNED_FD int dir = open_unchanged(survey, item, &name);

    return dir < 0 ? -1 : unlinkat(dir, name, S_ISDIR(item->host.mode) ? AT_REMOVEDIR : 0);
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    char block[65536];

    /* This one can share the blocks, but does not work between all file systems. */
    while (start < end) {
        off_t target = start;
        if (copy_file_range(from, &start, to, &target, (size_t)(end - start), 0) <= 0)
            break;
    }
    if (start < end && lseek(to, start, SEEK_SET) < 0)
        return -1;
    while (start < end) {
        size_t left = (size_t)(end - start);
        ssize_t size = pread(from, block, left < sizeof(block) ? left : sizeof(block), start);
        if (size == 0)
            errno = EIO;
        if (size <= 0 || write_all(to, block, (size_t)size) < 0)
            return -1;
        start += size;
    }
    return 0;
}

/* Holes stay holes, or a command could fill the disk with a file that cost it nothing. */
static int copy_contents(int from, int to, off_t size)
{
    for (off_t start, end = 0; end < size;) {
        if ((start = lseek(from, end, SEEK_DATA)) < 0 && errno == ENXIO)
            break;
        if (start < 0 || (end = lseek(from, start, SEEK_HOLE)) < 0 ||
            copy_range(from, to, start, end) < 0)
            return -1;
    }
    return ftruncate(to, size);
}

static int fill(const struct load *load, int to)
{
    const struct item *item = load->item;
    OWNED_FD int from = file_open(load->stage, load->name, O_RDONLY);
    struct stat status;

    if (from < 0 || fstat(from, &status) < 0 || copy_contents(from, to, status.st_size) < 0 ||
        fchmod(to, mark_safe_mode(&item->staged) & ALLPERMS) < 0 ||
        futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return -1;
    /* A power cut must not cost the old content and the new. New files are synced together. */
    return item->host.mode ? fsync(to) : 0;
}

static int make_file(struct load *load)
{
    OWNED_FD int fd = openat(load->host, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);
    char path[32] = "";

    if (fd < 0 && errno == EOPNOTSUPP) {
        fd = openat(load->host, load->spare, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);
        return fd < 0 || fill(load, fd) < 0 ? -1 : close(fd_take(&fd));
    }
    if (fd < 0 || fill(load, fd) < 0)
        return -1;
    text_append(path, sizeof(path), "/proc/self/fd/%d", fd);
    load->is_placed = !load->item->host.mode;
    return linkat(AT_FDCWD, path, load->host, load->is_placed ? load->name : load->spare,
                  AT_SYMLINK_FOLLOW);
}

static int set_mode(int dir, const char *name, const struct item *item)
{
    OWNED_FD int fd = file_open(dir, name, O_RDONLY);

    return fd < 0 ? -1 : fchmod(fd, mark_safe_mode(&item->staged) & ALLPERMS);
}

static int copy_time(int stage, const char *name, int host, const char *host_name)
{
    struct stat status;

    if (fstatat(stage, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return utimensat(host, host_name, (struct timespec[]){{0, UTIME_OMIT}, status.st_mtim},
                     AT_SYMLINK_NOFOLLOW);
}

static int make_spare(struct load *load)
{
    uint64_t mode = load->item->staged.mode;
    char target[PATH_MAX];

    if (S_ISREG(mode))
        return make_file(load);
    if (S_ISLNK(mode)) {
        if (file_read_link(load->stage, load->name, target) < 0 ||
            symlinkat(target, load->host, load->spare) < 0)
            return -1;
    } else if ((S_ISDIR(mode) ? mkdirat : mkfifoat)(load->host, load->spare, S_IRWXU) < 0 ||
               set_mode(load->host, load->spare, load->item) < 0) {
        return -1;
    }
    return copy_time(load->stage, load->name, load->host, load->spare);
}

static int link_twin(const struct survey *survey, const struct item *twin, const struct load *load)
{
    const char *name;
    OWNED_FD int dir = survey_open_parent(survey, twin, SIDE_HOST, &name);

    return dir < 0 ? -1 : linkat(dir, name, load->host, load->spare, 0);
}

static int rename_spare(const struct load *load, unsigned flags)
{
    return renameat2(load->host, load->spare, load->host, load->name, flags);
}

/* Some file systems, NFS among them, take no flags. */
static int put_in_place(const struct load *load)
{
    uint64_t old = load->item->host.mode;

    /* Copying and syncing a file leaves the host time to write to the old one. */
    if (check_unchanged(load->host, load->name, load->item) < 0)
        return -1;
    if (old && S_ISDIR(old) == S_ISDIR(load->item->staged.mode))
        return rename_spare(load, 0);
    if (rename_spare(load, old ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return errno != EINVAL || (old && remove_name(load->host, load->name) < 0)
                   ? -1
                   : rename_spare(load, 0);
    if (!old || remove_name(load->host, load->spare) == 0)
        return 0;
    /* The host has put something into the old directory meanwhile. */
    if (errno == ENOTEMPTY && rename_spare(load, RENAME_EXCHANGE) == 0)
        errno = ESTALE;
    return -1;
}

int carry_item(const struct survey *survey, const struct item *item, const struct item *twin)
{
    struct store_name spare = store_spare_name(survey->store);
    const char *name;
    OWNED_FD int host = open_unchanged(survey, item, &name);
    OWNED_FD int stage = host < 0 ? -1 : survey_open_parent(survey, item, SIDE_STAGE, &name);

    if (stage < 0)
        return -1;
    if (S_ISDIR(item->host.mode) && S_ISDIR(item->staged.mode))
        return set_mode(host, name, item);
    struct load load = {item, host, stage, name, spare.text};
    if (((twin && link_twin(survey, twin, &load) == 0) || make_spare(&load) == 0) &&
        (load.is_placed || put_in_place(&load) == 0))
        return 0;
    int cause = errno;
    (void)remove_name(host, spare.text);
    errno = cause;
    return -1;
}

int carry_time(const struct survey *survey, const struct item *item)
{
    const char *name;
    OWNED_FD int host = survey_open_parent(survey, item, SIDE_HOST, &name);
    OWNED_FD int stage = host < 0 ? -1 : survey_open_parent(survey, item, SIDE_STAGE, &name);

    return stage < 0 ? -1 : copy_time(stage, name, host, name);
}

int carry_clear_spare(const struct survey *survey, const struct item *item)
{
    struct store_name spare = store_spare_name(survey->store);
    const char *name;
    OWNED_FD int dir = survey_open_parent(survey, item, SIDE_HOST, &name);
    struct mark mark;

    if (dir < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
    if (file_mark(dir, spare.text, &mark, NULL) < 0)
        return -1;
    return mark.mode ? remove_name(dir, spare.text) : 0;
}
