/* The command may be running, and can change the sandbox's paths: none is opened through a link. */
#include "helpers/mounter.h"

#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "helpers/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* MNT_DETACH and UMOUNT_NOFOLLOW, from <sys/mount.h>, which clashes with the kernel's header. */
#define UMOUNT_FLAGS (2 | 8)

struct task {
    const struct mount_request *request;
    const char *source;
    const char *target;
    int mount; /* from the host; or -1 */
};

void mount_request_pack(struct bundle *requests, const struct mount_request *request,
                        const char *source, const char *target)
{
    bundle_add(requests, request, sizeof(*request));
    bundle_add_text(requests, source);
    bundle_add_text(requests, target);
}

static int open_path(const char *path)
{
    return open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
}

static bool is_node(int fd, const struct node *node)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_dev == node->device &&
           status.st_ino == node->inode && S_ISREG(status.st_mode);
}

static int copy(const struct task *task)
{
    struct mount_attr attr = {.attr_set = task->request->attributes};
    OWNED_FD int source = open_path(task->source);

    if (source < 0)
        return -1;
    errno = ENOENT;
    if (task->request->origin == MOUNT_FROM_HOST && !is_node(source, &task->request->checked))
        return -1;
    OWNED_FD int mount =
        (int)syscall(SYS_open_tree, source, "",
                     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (mount < 0 || syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr,
                             sizeof(attr)) < 0)
        return -1;
    return fd_take(&mount);
}

static int attach(int mount, int place)
{
    return (int)syscall(SYS_move_mount, mount, "", place, "",
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static bool is_unlinked(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0;
}

/* Nothing can be mounted on an unlinked file. No mask is one, so none is ever taken off here. */
static int replace_stale(const struct task *task)
{
    char *parent = FORMAT(PATH_MAX, "%s", task->target);
    const char *name = path_name(task->target);

    path_cut_name(parent);
    OWNED_FD int dir = open_path(parent);
    if (dir < 0 || fchdir(dir) < 0)
        return -1;
    for (;;) {
        OWNED_FD int place = open_resolved(dir, name, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
        if (place < 0)
            return -1;
        if (is_unlinked(place)) {
            if (syscall(SYS_umount2, name, UMOUNT_FLAGS) < 0)
                return -1;
            continue;
        }
        if (attach(task->mount, place) == 0 || is_unlinked(task->mount))
            return 0;
        errno = errno == ENOENT ? ESTALE : errno;
        return -1;
    }
}

static int put_back(const struct task *task)
{
    struct statx status;

    if (task->request->origin == MOUNT_FROM_HOST)
        return task->mount < 0 ? 0 : replace_stale(task);
    OWNED_FD int place = open_path(task->target);
    if (place < 0 || statx(place, "", AT_EMPTY_PATH, 0, &status) < 0)
        return -1;
    if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return 0;
    OWNED_FD int mount = copy(task);
    return mount < 0 ? -1 : attach(mount, place);
}

/* A path that has gone again is no failure: the supervisor hears of that from the kernel. */
static void note_failure(const struct task *task, struct error *err)
{
    if (errno != ENOENT && errno != ENOTDIR && err->code == E_NONE)
        error_set_errno(err, E_SETUP_FAILED, "cannot mount %s again", task->target);
}

/* The host's files can be copied only from a namespace that the sandbox's user namespace owns. */
static int enter(const struct helper_setup *setup, struct task *tasks, size_t count,
                 struct error *err)
{
    int mounts = setup->sockets.items[0];
    OWNED_FD int user = ioctl(mounts, NS_GET_USERNS);
    bool has_own_view = false;

    if (user < 0 || setns(user, CLONE_NEWUSER) < 0 || process_become(setup->identity) < 0)
        return -1;
    for (struct task *task = tasks; task < tasks + count; task++) {
        if (task->request->origin != MOUNT_FROM_HOST)
            continue;
        if (!has_own_view && (unshare(CLONE_NEWNS) < 0 ||
                              syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0))
            return -1;
        has_own_view = true;
        if ((task->mount = copy(task)) < 0)
            note_failure(task, err);
    }
    return setns(mounts, CLONE_NEWNS);
}

void mounter_main(void)
{
    static struct helper_setup setup;
    static struct arena arena;
    static struct error err;
    struct bundle *settings = &setup.settings;
    struct task *tasks = NULL;
    size_t count = 0;
    int outcome = 0;

    helper_begin(MOUNTER_NAME, &setup);
    while (outcome == 0 && settings->done < settings->size) {
        struct task task = {bundle_take(settings, NULL), .mount = -1};
        task.source = bundle_take(settings, NULL);
        task.target = bundle_take(settings, NULL);
        outcome = ARENA_APPEND(&arena, tasks, count, task);
    }
    if (outcome < 0 || enter(&setup, tasks, count, &err) < 0) {
        error_set_errno(&err, E_SETUP_FAILED, "cannot enter the sandbox to put a mount back");
        helper_fail(&err);
    }
    /* The command can close its own directories to keep a mount away. */
    helper_confine(&setup, CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_DAC_READ_SEARCH), true);
    for (size_t i = 0; i < count; i++)
        if (put_back(&tasks[i]) < 0)
            note_failure(&tasks[i], &err);
    if (err.code != E_NONE)
        helper_fail(&err);
    report_send((struct report_header){HELPER_READY}, "", "");
    _exit(0);
}
