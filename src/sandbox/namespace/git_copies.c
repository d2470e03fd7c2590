#include "sandbox/namespace/git_copies.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/channel.h"
#include "sandbox/linux/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define BENEATH (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)

int git_copy_mount_link(int root, size_t number, const struct entry *entry)
{
    const char *path = FORMAT(64, "%s/link-%zu", &OWN_DIRECTORY[1], number);

    if (symlinkat(entry->link, root, path) < 0 && errno != EEXIST)
        return -1;
    OWNED_FD int link = open_resolved(root, path, O_PATH | O_NOFOLLOW, BENEATH);
    return link < 0 ? -1 : mount_copy(link, MOUNT_INERT | MOUNT_ATTR_RDONLY);
}

static int write_both(int first, int second, const char *data, size_t size)
{
    return write_all(first, data, size) < 0 ? -1 : write_all(second, data, size);
}

/* From the file and not from the plan: a stage holds what its earlier runs have set. */
static int fill(int git_directory, const char *addition, int copy, int original)
{
    OWNED_FD int from = open_resolved(git_directory, "config", O_RDONLY | O_NONBLOCK, BENEATH);
    char data[4096];
    ssize_t size = -1;

    while (from >= 0 && (size = read_all(from, data, sizeof(data))) > 0)
        if (write_both(copy, original, data, (size_t)size) < 0)
            return -1;
    return size < 0 ? -1 : write_both(copy, original, addition, strlen(addition));
}

static int make_copy(struct sources *sources, int root, int supervisor, size_t index)
{
    const struct git_copy *copy = &sources->spec->plan->git_copies[index];
    const char *place = FORMAT(64, "%s/%zu", &GIT_COPIES[1], index);
    OWNED_FD int git_directory = sources_open_entry(sources, &copy->directory);

    if (git_directory < 0)
        return -1;
    OWNED_FD int own =
        mkdirat(root, place, 0700) < 0 ? -1 : open_resolved(root, place, O_PATH, BENEATH);
    OWNED_FD int file =
        own < 0 ? -1 : openat(own, "config", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    OWNED_FD int original = file < 0 ? -1 : memfd_create("config", MFD_CLOEXEC);
    if (original < 0 || fill(git_directory, copy->addition, file, original) < 0 ||
        channel_send(supervisor, (struct message){MESSAGE_GIT_COPY, .value = (int)index},
                     FD_LIST(git_directory, own, original)) < 0)
        return fail_setup(sources->err, "cannot copy %s/config", copy->directory.target);
    return 0;
}

int git_copies_make(struct sources *sources, int root, int supervisor)
{
    for (size_t i = 0; i < sources->spec->plan->git_copy_count; i++)
        if (make_copy(sources, root, supervisor, i) < 0)
            return -1;
    return 0;
}
