/*
 * On v2 a cgroup other than the root either holds processes or gives its children controllers,
 * never both. So a run cannot simply go beneath pinfold's own cgroup, as it does on v1.
 */
#include "runtime/cgroup/placement.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

struct family {
    pid_t pids[4];
    size_t count;
};

static int open_parent(struct placement *placement, const char *path, struct error *err)
{
    placement->parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (placement->parent < 0 || faccessat(placement->parent, ".", W_OK, AT_EACCESS) < 0)
        return refuse_errno(err, "cannot make a cgroup in %s", path);
    directory_sweep(placement->parent);
    return 0;
}

static unsigned read_controllers(int cgroup, const char *file)
{
    char list[256];

    return read_text(cgroup, file, list, sizeof(list)) < 0 ? 0 : controllers_parse(list);
}

static int switch_controllers(int cgroup, char sign, unsigned controllers)
{
    char request[64] = "";

    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (controllers & CONTROLLER_BIT(each))
            text_append(request, sizeof(request), "%c%s ", sign, CONTROLLER_NAMES[each]);
    return controllers ? write_text(cgroup, "cgroup.subtree_control", request) : 0;
}

static int enable(struct placement *placement, const char *path, unsigned controllers,
                  struct error *err)
{
    unsigned more = controllers & ~read_controllers(placement->parent, "cgroup.subtree_control");

    if (switch_controllers(placement->parent, '+', more) < 0)
        return refuse_errno(err, "cannot enable controllers in %s", path);
    placement->enabled = more;
    return 0;
}

static bool is_unit(const char *path)
{
    const char *suffix = strrchr(path_name(path), '.');

    return suffix && (strcmp(suffix, ".service") == 0 || strcmp(suffix, ".scope") == 0 ||
                      strcmp(suffix, ".slice") == 0);
}

static bool has_mark(int cgroup, const char *name)
{
    char value;

    return fgetxattr(cgroup, name, &value, 1) == 1 && value == '1';
}

/*
 * systemd resets the controllers of a unit that it has not delegated, which would lift the limits
 * in the middle of a run. One that it has delegated is marked, or was given to another owner.
 */
static bool is_kept_by_systemd(int cgroup, const char *path)
{
    struct stat own;
    struct stat above;

    if (!is_unit(path) || directory_name_is_ours(path_name(path), SCOPE_SUFFIX) ||
        has_mark(cgroup, "user.delegate") || has_mark(cgroup, "trusted.delegate"))
        return false;
    return fstat(cgroup, &own) < 0 || fstatat(cgroup, "..", &above, 0) < 0 ||
           own.st_uid == above.st_uid;
}

static int open_delegated(struct placement *placement, const char *path, unsigned controllers,
                          struct error *err)
{
    if (open_parent(placement, path, err) < 0)
        return -1;
    if (is_kept_by_systemd(placement->parent, path))
        return refuse(err, "systemd has not delegated %s", path);
    unsigned missing = controllers & ~read_controllers(placement->parent, "cgroup.controllers");
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (missing & CONTROLLER_BIT(each))
            return refuse(err, "%s was not given the %s controller", path, CONTROLLER_NAMES[each]);
    return 0;
}

/* The root of a cgroup namespace has this file, and is bound by the rule like any other cgroup. */
static bool is_root(int cgroup)
{
    return faccessat(cgroup, "cgroup.type", F_OK, 0) < 0 && errno == ENOENT;
}

static bool is_empty(int cgroup)
{
    char members[32];

    return read_text(cgroup, "cgroup.procs", members, sizeof(members)) >= 0 && members[0] == '\0';
}

/* A child's id cannot pass to another process until it is waited for, so it is safe to move by. */
static bool is_family(pid_t pid)
{
    siginfo_t info;

    return pid == getpid() || waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Fails unless the members are this process and its children, such as the stage's cleaner. */
static int read_family(int cgroup, struct family *family)
{
    char members[256];
    char *rest = members;
    uint64_t pid;

    family->count = 0;
    if (read_text(cgroup, "cgroup.procs", members, sizeof(members)) < 0)
        return -1;
    for (const char *line; (line = strsep(&rest, "\n")) && line[0];) {
        if (family->count == COUNT_OF(family->pids) || parse_whole(line, INT_MAX, &pid) < 0 ||
            !is_family((pid_t)pid))
            return -1;
        family->pids[family->count++] = (pid_t)pid;
    }
    return 0;
}

static int move_family(const struct family *family, int cgroup)
{
    for (size_t i = 0; i < family->count; i++)
        if (write_text(cgroup, "cgroup.procs", FORMAT(16, "%d", family->pids[i])) < 0 &&
            errno != ESRCH)
            return -1;
    return 0;
}

static int go_beneath(struct placement *placement, const struct hierarchy *hierarchy,
                      unsigned controllers, struct error *err)
{
    const char *path = hierarchy->own;
    struct family family;

    if (open_delegated(placement, path, controllers, err) < 0)
        return -1;
    if (is_root(placement->parent))
        return enable(placement, path, controllers, err);
    if (read_family(placement->parent, &family) < 0)
        return refuse(err, "pinfold is not alone in %s", path);
    if (directory_make(&placement->leaf, placement->parent) < 0 ||
        move_family(&family, placement->leaf.fd) < 0)
        return refuse_errno(err, "cannot move to a new cgroup in %s", path);
    return enable(placement, path, controllers, err);
}

static int go_to_scope(struct placement *placement, const struct hierarchy *hierarchy,
                       unsigned controllers, struct error *err)
{
    struct hierarchy moved;

    (void)hierarchy;
    if (scope_enter(err) < 0 ||
        hierarchy_find(&moved, (enum controller)__builtin_ctz(controllers), err) < 0)
        return -1;
    return go_beneath(placement, &moved, controllers, err);
}

/* A file that sets no limit is missing, is empty, or begins with "max". */
static int check_no_escape(const char *path, struct error *err)
{
    static const char *const LIMITS[] = {
        "memory.max", "memory.high", "memory.swap.max", "memory.swap.high", "memory.zswap.max",
        "pids.max",   "cpu.max",     "io.max",          "cpuset.cpus",      "cpuset.mems",
    };
    OWNED_FD int own = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (own < 0)
        return refuse_errno(err, "cannot open %s", path);
    for (size_t i = 0; i < COUNT_OF(LIMITS); i++) {
        char value[8] = "";
        if (read_text(own, LIMITS[i], value, sizeof(value)) < 0 && errno != ENOENT)
            return refuse_errno(err, "cannot read %s/%s", path, LIMITS[i]);
        if (value[0] && !text_starts_with(value, "max"))
            return refuse(err, "a cgroup beside pinfold's own would escape its %s", LIMITS[i]);
    }
    return 0;
}

static int go_beside(struct placement *placement, const struct hierarchy *hierarchy,
                     unsigned controllers, struct error *err)
{
    char *path = FORMAT(PATH_MAX, "%s", hierarchy->own);

    if (hierarchy->own_is_top)
        return refuse(err, "no cgroup above pinfold's own is visible");
    path_cut_name(path);
    if (open_delegated(placement, path, controllers, err) < 0 ||
        check_no_escape(hierarchy->own, err) < 0)
        return -1;
    /* The lock keeps a run that has moved to a leaf here from taking the controllers away again. */
    if (!is_root(placement->parent) &&
        (flock(placement->parent, LOCK_SH | LOCK_NB) < 0 || !is_empty(placement->parent)))
        return refuse(err, "%s is in use", path);
    return enable(placement, path, controllers, err);
}

/* systemd may have moved pinfold and still failed it; "beside" then means beside where it was. */
static int find_v2(struct placement *placement, const struct hierarchy *hierarchy,
                   unsigned controllers, struct error *err)
{
    static int (*const WAYS[])(struct placement *, const struct hierarchy *, unsigned,
                               struct error *) = {go_beneath, go_to_scope, go_beside};
    char reasons[ERROR_TEXT_SIZE] = "";

    /* A server's workers are born in its leaf, and the place beside that is ready for them. */
    if (directory_name_is_ours(path_name(hierarchy->own), "")) {
        if (go_beside(placement, hierarchy, controllers, err) == 0)
            return 0;
        placement_release(placement);
    }
    for (size_t i = 0; i < COUNT_OF(WAYS); i++) {
        if (WAYS[i](placement, hierarchy, controllers, err) == 0)
            return 0;
        placement_release(placement);
        text_append(reasons, sizeof(reasons), "%s%s", i ? "; " : "", err->message);
    }
    error_set(err, E_LIMIT_UNENFORCEABLE, "%s", reasons);
    return fail_hint(err, "start pinfold alone in a cgroup that is delegated to its user, as "
                          "`sudo systemd-run --uid $USER --same-dir --pty -p Delegate=yes pinfold "
                          "...` does; in a container, limit the container; or drop the limit");
}

int placement_find(struct placement *placement, const struct hierarchy *hierarchy,
                   unsigned controllers, struct error *err)
{
    if (hierarchy->id == 0)
        return find_v2(placement, hierarchy, controllers, err);
    if (open_parent(placement, hierarchy->own, err) == 0)
        return 0;
    placement_release(placement);
    return fail_hint(err, "this host has cgroup v1: run pinfold as root, with --user, or from a "
                          "cgroup that its user owns; in a container, limit the container; or "
                          "drop the limit");
}

/* Controllers stay on in a parent that other runs may share. A leaf that stays is swept later. */
void placement_release(struct placement *placement)
{
    int parent = placement->parent;

    if (placement->leaf.fd >= 0) {
        struct family family;
        bool is_back = read_family(placement->leaf.fd, &family) == 0 &&
                       flock(parent, LOCK_EX | LOCK_NB) == 0 &&
                       switch_controllers(parent, '-', placement->enabled) == 0 &&
                       move_family(&family, parent) == 0;
        if (is_back || is_empty(placement->leaf.fd))
            directory_remove(&placement->leaf, parent);
    }
    fd_close(&placement->leaf.fd);
    fd_close(&placement->parent);
    placement->enabled = 0;
}
