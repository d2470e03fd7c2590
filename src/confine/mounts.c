#include "confine/mounts.h"

#include "base/io.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <sys/mount.h>, which clashes with the kernel's header in some versions of libc. */
#define UMOUNT_DETACH 2

int mount_new(const char *type, const char *const *options, unsigned attributes)
{
    OWNED_FD int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);

    if (context < 0)
        return -1;
    for (; *options; options += 2)
        if (syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
            return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

static int change(int mount, unsigned flags, struct mount_attr attr)
{
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, &attr, sizeof(attr));
}

int mount_copy(int fd, unsigned attributes)
{
    OWNED_FD int copy = (int)syscall(
        SYS_open_tree, fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);

    if (copy < 0 || change(copy, AT_RECURSIVE, (struct mount_attr){.attr_set = attributes}) < 0)
        return -1;
    return fd_take(&copy);
}

int mount_attach(int mount, int place, const char *name)
{
    return (int)syscall(SYS_move_mount, mount, "", place, name,
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int mount_set_read_only(int mount, bool read_only, bool recursive)
{
    struct mount_attr attr = {
        .attr_set = read_only ? MOUNT_ATTR_RDONLY : 0,
        .attr_clr = read_only ? 0 : MOUNT_ATTR_RDONLY,
    };

    return change(mount, recursive ? AT_RECURSIVE : 0, attr);
}

int mount_make_all_private(void)
{
    return (int)syscall(SYS_mount, NULL, "/", NULL, (unsigned long)(MS_REC | MS_PRIVATE), NULL);
}

int mount_bind(const char *source, const char *target)
{
    return (int)syscall(SYS_mount, source, target, NULL, (unsigned long)MS_BIND, NULL);
}

int mount_pivot(int root)
{
    /* With both arguments the same, the old root ends up on top of the new; see pivot_root(2). */
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return -1;
    return (int)syscall(SYS_umount2, ".", UMOUNT_DETACH);
}
