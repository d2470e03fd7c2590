#include "confine/landlock.h"

#include "base/io.h"
#include "confine/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Spelt out, because the headers that we build with may be older than the kernel. */
#define ACCESS_READ LANDLOCK_ACCESS_FS_READ_FILE
#define ACCESS_WRITE LANDLOCK_ACCESS_FS_WRITE_FILE
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_UNIX (1ULL << 0)

struct ruleset_attr {
    uint64_t handled_fs;
    uint64_t handled_net;
    uint64_t scoped;
};

struct ruleset {
    int fd;
    uint64_t write; /* the handled rights that change a file */
};

int landlock_query_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* Not built in, switched off, or hidden by a container's filter. */
    if (abi < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM))
        return 0;
    return (int)abi;
}

static int allow(const struct ruleset *ruleset, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};

    return (int)syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int allow_path(const struct ruleset *ruleset, const char *path, uint64_t access)
{
    OWNED_FD int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? -1 : allow(ruleset, fd, access);
}

static int allow_root(const struct ruleset *ruleset, const struct plan *plan)
{
    if (allow_path(ruleset, "/", ACCESS_READ | ACCESS_REFER) < 0)
        return -1;
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->writable && entry->kind != ENTRY_PIN &&
            allow_path(ruleset, entry->path, ruleset->write) < 0)
            return -1;
    }
    return 0;
}

/* One in a writable tree has no mount of its own, and could have become a directory of sockets. */
static int allow_socket(const struct ruleset *ruleset, const char *path)
{
    OWNED_FD int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = ENOTSOCK;
    return S_ISSOCK(status.st_mode) ? allow(ruleset, fd, ACCESS_RESOLVE_UNIX) : -1;
}

static int allow_sockets(const struct ruleset *ruleset, const struct strings *sockets)
{
    for (size_t i = 0; i < sockets->count; i++)
        if (allow_socket(ruleset, sockets->items[i]) < 0)
            return -1;
    return 0;
}

/* So that /dev/stdout and the like work, with the access that the caller gave and no more. */
static int allow_reopening(const struct ruleset *ruleset, int fd)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0)
        return -1;
    uint64_t access = (flags & O_ACCMODE) == O_WRONLY ? 0 : ACCESS_READ;
    access |= (flags & O_ACCMODE) == O_RDONLY ? 0 : ruleset->write;
    /* Pipes and sockets have no path: Landlock takes no rule for them, and lets them be. */
    return allow(ruleset, fd, access) < 0 && errno != EBADFD ? -1 : 0;
}

static int allow_descriptors(const struct ruleset *ruleset, const struct policy *policy)
{
    for (size_t i = 0; i < passed_count(policy); i++)
        if (allow_reopening(ruleset, passed_fd(policy, i)) < 0)
            return -1;
    return 0;
}

int landlock_apply(const struct launch *launch, struct error *err)
{
    int abi = launch->landlock_abi;
    uint64_t write = ACCESS_WRITE | (abi >= LANDLOCK_ABI_TRUNCATE ? ACCESS_TRUNCATE : 0);
    /* Sockets made inside the sandbox need no rule for RESOLVE_UNIX. */
    struct ruleset_attr attr = {
        .handled_fs = ACCESS_READ | ACCESS_REFER | write |
                      (abi >= LANDLOCK_ABI_UNIX_PATHS ? ACCESS_RESOLVE_UNIX : 0),
        .scoped = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_ABSTRACT_UNIX : 0,
    };

    if (abi < LANDLOCK_ABI_RENAME)
        return 0;
    OWNED_FD int fd = (int)syscall(SYS_landlock_create_ruleset, &attr, sizeof(attr), 0);
    struct ruleset ruleset = {fd, write};
    if (fd < 0 || allow_root(&ruleset, launch->plan) < 0 ||
        (abi >= LANDLOCK_ABI_UNIX_PATHS && allow_sockets(&ruleset, &launch->plan->sockets) < 0) ||
        allow_descriptors(&ruleset, launch->plan->policy) < 0 ||
        syscall(SYS_landlock_restrict_self, fd, 0) < 0)
        return fail_setup(err, "cannot apply Landlock");
    return 0;
}
