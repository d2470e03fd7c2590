#include "sandbox/linux/descriptors.h"

#include "base/io.h"
#include "base/path_set.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

size_t passed_count(const struct policy *policy)
{
    return 3 + policy->keep_fds.count;
}

int passed_fd(const struct policy *policy, size_t index)
{
    return index < 3 ? (int)index : policy->keep_fds.items[index - 3];
}

/* ".." from a host directory is the host's, whatever the root; so is all else below it. */
static int check(int fd, struct error *err)
{
    int flags = fcntl(fd, F_GETFL);
    struct stat status;

    if (flags < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, E_DESCRIPTOR_INVALID, "cannot pass descriptor %d", fd);
    if (!S_ISDIR(status.st_mode) && !(flags & O_PATH))
        return 0;
    error_set(err, E_DESCRIPTOR_INVALID,
              "descriptor %d is a %s, which would lead the command out of the sandbox", fd,
              S_ISDIR(status.st_mode) ? "directory" : "bare path");
    return fail_hint(err, "grant the path with --read or --write instead");
}

int descriptors_check(const struct policy *policy, struct error *err)
{
    for (size_t i = 0; i < passed_count(policy); i++)
        if (check(passed_fd(policy, i), err) < 0)
            return -1;
    return 0;
}

int descriptors_arrange(const struct launch *launch, int channel, struct error *err)
{
    const struct policy *policy = launch->plan->policy;
    size_t count = passed_count(policy);
    OWNED_MEMORY int *keep = calloc(count + 5 + CGROUP_MAX_FILES, sizeof(*keep));

    if (!keep)
        return fail_memory(err);
    for (int fd = 0; fd < 3; fd++)
        if (launch->streams[fd] != fd && dup2(launch->streams[fd], fd) < 0)
            return fail_setup(err, "cannot connect descriptor %d", fd);
    for (size_t i = 0; i < count; i++)
        keep[i] = passed_fd(policy, i);
    keep[count++] = channel;
    keep[count++] = launch->pty.socket;
    keep[count++] = launch->broker_setup;
    keep[count++] = launch->broker_link;
    keep[count++] = launch->tracer;
    for (size_t i = 0; i < CGROUP_MAX_FILES; i++)
        keep[count++] = launch->cgroup_doors[i];
    return fd_close_others(keep, count) < 0 ? fail_setup(err, "cannot close descriptors") : 0;
}

/* The sandbox's own node for a device that has no state, or NULL. */
static const char *own_device(const struct stat *status)
{
    static const char *const BY_MINOR[] = {
        [3] = "/dev/null",   [5] = "/dev/zero",    [7] = "/dev/full",
        [8] = "/dev/random", [9] = "/dev/urandom",
    };
    bool is_memory = S_ISCHR(status->st_mode) && major(status->st_rdev) == 1;

    return is_memory && minor(status->st_rdev) < COUNT_OF(BY_MINOR)
               ? BY_MINOR[minor(status->st_rdev)]
               : NULL;
}

static int replace_device(int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -1;
    if (!own_device(&status))
        return 0;
    int flags = fcntl(fd, F_GETFL);
    OWNED_FD int own = flags < 0 ? -1 : open(own_device(&status), (flags & O_ACCMODE) | O_CLOEXEC);
    return own < 0 || dup2(own, fd) < 0 ? -1 : 0;
}

int descriptors_replace_devices(const struct policy *policy, struct error *err)
{
    for (size_t i = 0; i < passed_count(policy); i++)
        if (replace_device(passed_fd(policy, i)) < 0)
            return fail_setup(err, "cannot reopen descriptor %d", passed_fd(policy, i));
    return 0;
}

static bool is_anonymous_pipe(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC;
}

/*
 * A descriptor leads to the host's mount, where only Landlock judges, and by the tree around the
 * file. Returns 1 if that gives more than the sandbox's mount does.
 */
static int leads_past_protection(int fd, const struct plan *plan)
{
    char name[32] = "";
    char path[PATH_MAX];
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0)
        return 0;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) != O_RDONLY)
        return flags < 0 ? -1 : 0;
    text_append(name, sizeof(name), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(name, path, sizeof(path) - 1);
    if (length < 0)
        return errno == ENAMETOOLONG || errno == ENOENT ? 1 : -1;
    path[length] = '\0';
    const struct entry *mount = plan_find_mount(plan, path);
    return mount && !mount->writable && path_set_find(&plan->watch.writable, path);
}

int descriptors_find_protected(struct launch *launch, struct error *err)
{
    const struct policy *policy = launch->plan->policy;

    /* In a staged run, Landlock's rules are on the overlays. */
    if (policy_is_staged(policy) || plan_uses_landlock(launch->plan))
        return 0;
    for (size_t i = 0; i < passed_count(policy); i++) {
        int found =
            leads_past_protection(i < 3 ? launch->streams[i] : passed_fd(policy, i), launch->plan);
        if (found < 0)
            return fail_setup(err, "cannot look at descriptor %d", passed_fd(policy, i));
        launch->passes_protected_file |= found;
    }
    return 0;
}

bool descriptors_expose_attributes(const struct launch *launch)
{
    const struct policy *policy = launch->plan->policy;

    for (size_t i = 0; i < passed_count(policy); i++) {
        int fd = i < 3 ? launch->streams[i] : passed_fd(policy, i);
        struct stat status;
        if (i < 3 && launch->pty.replaces[i])
            continue;
        if (fstat(fd, &status) < 0)
            return true;
        if (status.st_uid != launch->plan->identity.uid || status.st_nlink == 0 ||
            own_device(&status))
            continue;
        if (S_ISFIFO(status.st_mode) && !is_anonymous_pipe(fd))
            return true;
        int flags = S_ISREG(status.st_mode) ? fcntl(fd, F_GETFL) : O_RDWR;
        if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode) || flags < 0 ||
            (flags & O_ACCMODE) == O_RDONLY)
            return true;
    }
    return false;
}
