#include "runtime/cgroup/directory.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAKE_TRIES 100
#define REMOVE_PATIENCE_MS 250

int directory_name_make(struct directory_name *name)
{
    uint64_t number;

    if (getrandom(&number, sizeof(number), 0) != sizeof(number))
        return -1;
    text_format(name->text, sizeof(name->text), DIRECTORY_PREFIX "%016" PRIx64, number);
    return 0;
}

bool directory_name_is_ours(const char *name, const char *suffix)
{
    if (!text_starts_with(name, DIRECTORY_PREFIX))
        return false;
    name += strlen(DIRECTORY_PREFIX);
    return strspn(name, "0123456789abcdef") == DIRECTORY_DIGITS &&
           strcmp(name + DIRECTORY_DIGITS, suffix) == 0;
}

static int open_locked(int parent, const char *name)
{
    OWNED_FD int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || faccessat(parent, name, F_OK, 0) < 0)
        return -1;
    return fd_take(&fd);
}

/* Until it is locked, a new directory looks stale. If a sweep takes it then, another is made. */
int directory_make(struct directory *directory, int parent)
{
    const char *name = directory->name.text;

    for (int i = 0; i < MAKE_TRIES; i++) {
        /* Other users cannot open it, and so cannot hold its lock. */
        if (directory_name_make(&directory->name) < 0 || mkdirat(parent, name, 0711) < 0)
            return -1;
        if ((directory->fd = open_locked(parent, name)) >= 0)
            return 0;
        int cause = errno;
        unlinkat(parent, name, AT_REMOVEDIR);
        errno = cause;
        if (cause != ENOENT && cause != ENODEV && cause != EWOULDBLOCK)
            break;
    }
    return -1;
}

/* A process that has been waited for can count as a member for a moment longer. */
void directory_remove(struct directory *directory, int parent)
{
    for (int waited = 0; directory->fd >= 0 && waited < REMOVE_PATIENCE_MS; waited++) {
        if (unlinkat(parent, directory->name.text, AT_REMOVEDIR) == 0 || errno != EBUSY)
            break;
        fd_wait(-1, 0, 1);
    }
    fd_close(&directory->fd);
}

/* The kernel refuses to remove a cgroup that has a process or a child. */
void directory_sweep(int parent)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct strings names = {0};
    OWNED_FD int listing = openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (listing < 0 || list_directory(listing, &arena, &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        struct stat status;
        if (!directory_name_is_ours(name, "") || fstatat(parent, name, &status, 0) < 0 ||
            status.st_uid != geteuid())
            continue;
        OWNED_FD int lock = open_locked(parent, name);
        if (lock >= 0)
            unlinkat(parent, name, AT_REMOVEDIR);
    }
}
