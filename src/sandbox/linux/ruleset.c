#include "sandbox/linux/ruleset.h"

#include "base/text.h"
#include "sandbox/linux/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct handled known_to(int abi)
{
    return (struct handled){
        ACCESS_FIRST_ABI | (abi >= LANDLOCK_ABI_RENAME ? ACCESS_REFER : 0) |
            (abi >= LANDLOCK_ABI_TRUNCATE ? ACCESS_TRUNCATE : 0) |
            (abi >= LANDLOCK_ABI_UNIX_PATHS ? ACCESS_RESOLVE_UNIX : 0),
        abi >= LANDLOCK_ABI_TCP ? ACCESS_TCP : 0,
        abi >= LANDLOCK_ABI_SCOPES ? SCOPE_ABSTRACT_UNIX | SCOPE_SIGNAL : 0,
    };
}

int ruleset_open(struct ruleset *ruleset, struct handled wanted, int abi)
{
    struct handled known = known_to(abi);
    struct handled both = {wanted.files & known.files, wanted.network & known.network,
                           wanted.scopes & known.scopes};

    ruleset->files = both.files;
    ruleset->controls = (both.files & ACCESS_WRITE ? CONTROL(HOST_FIFOS) : 0) |
                        (both.files & ACCESS_TRUNCATE ? CONTROL(DESCRIPTOR_REOPEN) : 0) |
                        (both.files & ACCESS_RESOLVE_UNIX ? CONTROL(HOST_UNIX_SOCKETS) : 0) |
                        (both.scopes & SCOPE_ABSTRACT_UNIX ? CONTROL(ABSTRACT_UNIX_SOCKETS) : 0) |
                        (both.scopes & SCOPE_SIGNAL ? CONTROL(HOST_PROCESSES) : 0);
    ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &both, sizeof(both), 0);
    return ruleset->fd < 0 ? -1 : 0;
}

void ruleset_close(struct ruleset *ruleset)
{
    fd_close(&ruleset->fd);
}

int landlock_query_abi(void)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* Not built in, switched off, or hidden by a container's filter. */
    if (abi < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM))
        return 0;
    /* Vendors' kernels report versions whose features they have taken only in part. */
    for (; abi > 0; abi--) {
        SCOPED(ruleset_close) struct ruleset trial;
        if (ruleset_open(&trial, known_to(abi), abi) == 0)
            break;
        if (errno != EINVAL && errno != E2BIG)
            return -1;
    }
    return abi;
}

int ruleset_allow(const struct ruleset *ruleset, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {access & ruleset->files, fd};

    if (!rule.allowed_access)
        return 0;
    return (int)syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/*
 * Another sandbox may have put a link on the way since the path was mounted. With namespaces the
 * filter is loaded by now, and may hide openat2.
 */
static int open_through_no_link(const char *path)
{
    OWNED_FD int at = -1;
    const char *rest = path + 1;

    do {
        char name[NAME_MAX + 2] = "";
        size_t length = strcspn(rest, "/");
        text_append(name, sizeof(name), "%s%.*s", at < 0 ? "/" : "", (int)length, rest);
        rest += length;
        /* Below a link that was opened as itself, this gives ENOTDIR. */
        int next = openat(at < 0 ? AT_FDCWD : at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        fd_close(&at);
        at = next;
    } while (at >= 0 && *rest++);
    return fd_take(&at);
}

int ruleset_allow_path(const struct ruleset *ruleset, const char *path, uint64_t access)
{
    OWNED_FD int fd = open_through_no_link(path);

    return fd < 0 ? -1 : ruleset_allow(ruleset, fd, access);
}

/* One in a writable tree could have become a directory of sockets, or a link. */
static int allow_socket(const struct ruleset *ruleset, const char *path)
{
    OWNED_FD int fd = open_through_no_link(path);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = ENOTSOCK;
    return S_ISSOCK(status.st_mode) ? ruleset_allow(ruleset, fd, ACCESS_RESOLVE_UNIX) : -1;
}

/* With the access that the caller gave, and no more. */
static int allow_reopening(const struct ruleset *ruleset, int fd)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0)
        return -1;
    uint64_t access = (flags & O_ACCMODE) == O_WRONLY ? 0 : ACCESS_READ;
    access |= (flags & O_ACCMODE) == O_RDONLY ? 0 : ACCESS_WRITE | ACCESS_TRUNCATE;
    /* Pipes and sockets have no path: Landlock takes no rule for them, and lets them be. */
    return ruleset_allow(ruleset, fd, access) < 0 && errno != EBADFD ? -1 : 0;
}

int ruleset_allow_passed(const struct ruleset *ruleset, const struct plan *plan)
{
    for (size_t i = 0; i < plan->sockets.count; i++)
        if (allow_socket(ruleset, plan->sockets.items[i]) < 0)
            return -1;
    for (size_t i = 0; i < passed_count(&plan->settings.keep_fds); i++)
        if (allow_reopening(ruleset, passed_fd(&plan->settings.keep_fds, i)) < 0)
            return -1;
    return 0;
}

int ruleset_enforce(const struct ruleset *ruleset, control_set *applied)
{
    if (syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0)
        return -1;
    *applied |= ruleset->controls;
    return 0;
}
