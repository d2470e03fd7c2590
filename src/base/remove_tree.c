#include "base/remove_tree.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A directory that is still to be removed. */
struct pending {
    struct pending *next;
    bool is_entered;
    dev_t device; /* with `inode`, its parent, once it is entered */
    ino_t inode;
    char name[];
};

struct removal {
    struct pending *stack;
    int here;
};

static void pop(struct removal *removal)
{
    struct pending *top = removal->stack;

    removal->stack = top->next;
    free(top);
}

static void release(struct removal *removal)
{
    int saved = errno;

    while (removal->stack)
        pop(removal);
    fd_close(&removal->here);
    errno = saved;
}

static int remove_or_push(void *context, const char *name, mode_t type)
{
    struct removal *removal = context;
    size_t size = strlen(name) + 1;

    if (!S_ISDIR(type) && (unlinkat(removal->here, name, 0) == 0 || errno == ENOENT))
        return 0;
    if (!S_ISDIR(type) && errno != EISDIR)
        return errno;
    if (S_ISDIR(type) && unlinkat(removal->here, name, AT_REMOVEDIR) == 0)
        return 0;
    struct pending *pending = calloc(1, sizeof(*pending) + size);
    if (!pending)
        return ENOMEM;
    memcpy(pending->name, name, size);
    pending->next = removal->stack;
    removal->stack = pending;
    return 0;
}

static int open_for_removal(int dir, const char *name)
{
    OWNED_FD int fd =
        open_resolved(dir, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    /* fchmod takes no O_PATH descriptor, and the name could be a link by now. */
    if ((status.st_mode & S_IRWXU) != S_IRWXU && chmod(FD_PATH(fd), S_IRWXU) < 0)
        return -1;
    return openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int enter(struct removal *removal)
{
    struct pending *top = removal->stack;
    OWNED_FD int fd = open_for_removal(removal->here, top->name);
    struct stat parent;

    if (fd < 0 || fstat(removal->here, &parent) < 0)
        return -1;
    top->is_entered = true;
    top->device = parent.st_dev;
    top->inode = parent.st_ino;
    fd_close(&removal->here);
    removal->here = fd_take(&fd);
    return visit_directory(removal->here, remove_or_push, removal);
}

/* Going back by ".." needs no descriptor for each level, but leads astray after a rename. */
static int leave(struct removal *removal)
{
    const struct pending *top = removal->stack;
    OWNED_FD int fd = openat(removal->here, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat parent;

    if (fd < 0 || fstat(fd, &parent) < 0)
        return -1;
    if (parent.st_dev != top->device || parent.st_ino != top->inode) {
        errno = ESTALE;
        return -1;
    }
    if (unlinkat(fd, top->name, AT_REMOVEDIR) < 0)
        return -1;
    fd_close(&removal->here);
    removal->here = fd_take(&fd);
    pop(removal);
    return 0;
}

int remove_tree(int dir, const char *name)
{
    SCOPED(release) struct removal removal = {NULL, openat(dir, ".", O_PATH | O_CLOEXEC)};

    if (removal.here < 0 || (errno = remove_or_push(&removal, name, 0)))
        return -1;
    while (removal.stack)
        if ((removal.stack->is_entered ? leave : enter)(&removal) < 0)
            return -1;
    return 0;
}
