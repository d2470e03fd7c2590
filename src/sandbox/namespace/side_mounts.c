#include "sandbox/namespace/side_mounts.h"

#include "base/io.h"
#include "base/text.h"
#include "sandbox/linux/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define PINS OWN_DIRECTORY "/pins"

/*
 * The kernel refuses to rename or remove a directory that is a mount point in any bind in the
 * namespace. A mount in the directory's own place would also make renames into it fail with EXDEV,
 * so the mount point is in a second bind. That bind has no masks in it. It lies under its cover
 * and, since the host can make the kernel drop a mount, in a directory that nobody can enter.
 */
int pin_directory(int root, size_t number, int tree)
{
    const char *place = FORMAT(64, "%s/%zu", &PINS[1], number);
    OWNED_FD int mask = openat(root, &DIRECTORY_MASK[1], O_PATH | O_NOFOLLOW | O_CLOEXEC);
    OWNED_FD int cover = mask < 0 ? -1 : mount_copy(mask, MOUNT_INERT | MOUNT_ATTR_RDONLY);

    if (cover < 0 || (mkdirat(root, &PINS[1], 0) < 0 && errno != EEXIST) ||
        mkdirat(root, place, 0) < 0 || mount_set_read_only(tree, true, true) < 0 ||
        mount_attach(tree, root, place) < 0)
        return -1;
    return mount_attach(cover, tree, "");
}

int keep_copy(int root, size_t number, const struct entry *entry, int mount)
{
    const char *path = KEPT_MOUNT(number) + 1;
    OWNED_FD int copy = mount_copy(mount, MOUNT_INERT | MOUNT_ATTR_RDONLY);

    if (copy < 0 ||
        (S_ISDIR(entry->node.mode) ? mkdirat(root, path, 0) : mknodat(root, path, S_IFREG, 0)) < 0)
        return -1;
    return mount_attach(copy, root, path);
}
