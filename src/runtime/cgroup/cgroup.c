#include "runtime/cgroup/cgroup.h"

#include "base/io.h"
#include "base/text.h"
#include "runtime/cgroup/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* What the kernel gives every new cgroup. */
#define CPU_PERIOD_US 100000

_Static_assert(CGROUP_MAX_FILES >= CONTROLLER_COUNT, "each controller may have its own hierarchy");

/* The run's cgroup in one hierarchy. */
struct part {
    struct hierarchy hierarchy;
    unsigned controllers;
    struct placement placement;
    struct directory directory;
    int join_file;
    char path[PATH_MAX];
};

/* The kernel's count of OOM kills is no use: it includes those for an ancestor and for the host. */
struct oom_watch {
    int own;   /* v2: memory.events. v1: an eventfd, which hears of ancestors too */
    int above; /* v1: an eventfd for the parent. v2: -1 */
    uint64_t own_count;
    uint64_t above_count;
};

struct cgroup {
    struct part parts[CONTROLLER_COUNT];
    size_t count;
    struct oom_watch oom;
};

static int set(int cgroup, const char *file, uint64_t value, struct error *err)
{
    if (write_text(cgroup, file, FORMAT(24, "%" PRIu64, value)) < 0)
        return refuse_errno(err, "cannot set the cgroup's %s", file);
    return 0;
}

static int limit_memory(int cgroup, bool is_v2, const struct cgroup_limits *limits,
                        struct error *err)
{
    uint64_t bytes = limits->memory;
    const char *swap_file = is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    struct sysinfo host;

    /* On v1 a new cgroup inherits oom_kill_disable, with which the tree would hang at the limit. */
    if (set(cgroup, is_v2 ? "memory.max" : "memory.limit_in_bytes", bytes, err) < 0 ||
        set(cgroup, is_v2 ? "memory.oom.group" : "memory.oom_control",
            is_v2 && !limits->outlives_oom, err) < 0)
        return -1;
    if (set(cgroup, swap_file, is_v2 ? 0 : bytes, err) == 0)
        return 0;
    if (err->cause != ENOENT)
        return -1;
    /* The kernel does not account for swap, which matters only if there is any. */
    if (sysinfo(&host) == 0 && host.totalswap == 0)
        return 0;
    error_set(err, E_LIMIT_UNENFORCEABLE, "this host has swap, and its cgroups cannot limit that");
    return fail_hint(err, "boot with swapaccount=1, turn swap off, or drop --memory");
}

static int limit_cpu(int cgroup, bool is_v2, uint64_t millicpus, struct error *err)
{
    uint64_t quota = millicpus * CPU_PERIOD_US / 1000;

    if (set(cgroup, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", quota, err) == 0)
        return 0;
    /* v1 refuses a quota above an ancestor's, which then binds the tree more tightly than asked. */
    return !is_v2 && err->cause == EINVAL ? 0 : -1;
}

static int subscribe_v1(int cgroup)
{
    OWNED_FD int control = openat(cgroup, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    OWNED_FD int events = control < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (events < 0 ||
        write_text(cgroup, "cgroup.event_control", FORMAT(32, "%d %d", events, control)) < 0)
        return -1;
    return fd_take(&events);
}

static uint64_t take_count(int events)
{
    eventfd_t count;

    return eventfd_read(events, &count) < 0 ? 0 : count;
}

static int watch_oom(struct oom_watch *watch, int cgroup, int parent, bool is_v2, struct error *err)
{
    if (is_v2)
        watch->own = openat(cgroup, "memory.events", O_RDONLY | O_CLOEXEC);
    else if ((watch->above = subscribe_v1(parent)) >= 0)
        watch->own = subscribe_v1(cgroup);
    if (watch->own < 0)
        return refuse_errno(err, "cannot watch the cgroup's memory");
    if (!is_v2) {
        /* The two counts must start together. */
        take_count(watch->own);
        take_count(watch->above);
    }
    return 0;
}

static int assign_to_part(struct cgroup *cgroup, enum controller controller, struct error *err)
{
    struct part *fresh = &cgroup->parts[cgroup->count];
    struct part *part = cgroup->parts;

    *fresh = (struct part){.placement = PLACEMENT_NONE, .directory.fd = -1, .join_file = -1};
    if (hierarchy_find(&fresh->hierarchy, controller, err) < 0)
        return -1;
    while (part->hierarchy.id != fresh->hierarchy.id)
        part++;
    part->controllers |= CONTROLLER_BIT(controller);
    cgroup->count += part == fresh;
    return 0;
}

static int make_part(struct part *part, const struct cgroup_limits *limits, struct oom_watch *oom,
                     struct error *err)
{
    bool is_v2 = part->hierarchy.id == 0;
    bool has_memory = part->controllers & CONTROLLER_BIT(CONTROLLER_MEMORY);
    bool has_pids = part->controllers & CONTROLLER_BIT(CONTROLLER_PIDS);
    bool has_cpu = part->controllers & CONTROLLER_BIT(CONTROLLER_CPU);

    if (placement_find(&part->placement, &part->hierarchy, part->controllers, err) < 0)
        return -1;
    if (directory_make(&part->directory, part->placement.parent) < 0)
        return refuse_errno(err, "cannot make a cgroup");
    int made = part->directory.fd;
    if ((has_memory && limit_memory(made, is_v2, limits, err) < 0) ||
        (has_pids && set(made, "pids.max", limits->pids, err) < 0) ||
        (has_cpu && limit_cpu(made, is_v2, limits->millicpus, err) < 0))
        return -1;
    /* Moving one thread, as `tasks` does, can spare the kernel a lock that waits for every CPU. */
    part->join_file = openat(made, is_v2 ? "cgroup.procs" : "tasks", O_WRONLY | O_CLOEXEC);
    if (part->join_file < 0)
        return refuse_errno(err, "cannot open the new cgroup");
    return has_memory ? watch_oom(oom, made, part->placement.parent, is_v2, err) : 0;
}

static int make_parts(struct cgroup *cgroup, const struct cgroup_limits *limits, struct error *err)
{
    const uint64_t wanted[CONTROLLER_COUNT] = {[CONTROLLER_MEMORY] = limits->memory,
                                               [CONTROLLER_PIDS] = limits->pids,
                                               [CONTROLLER_CPU] = limits->millicpus};

    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if (wanted[each] && assign_to_part(cgroup, each, err) < 0)
            return -1;
    for (size_t i = 0; i < cgroup->count; i++)
        if (make_part(&cgroup->parts[i], limits, &cgroup->oom, err) < 0)
            return -1;
    return 0;
}

struct cgroup *cgroup_create(const struct cgroup_limits *limits, struct error *err)
{
    struct cgroup *cgroup = calloc(1, sizeof(*cgroup));
    struct error problem; /* steps fail and are got round, and the caller must not see that */

    if (!cgroup) {
        (void)fail_memory(err);
        return NULL;
    }
    cgroup->oom = (struct oom_watch){.own = -1, .above = -1};
    if (make_parts(cgroup, limits, &problem) == 0)
        return cgroup;
    cgroup_remove(cgroup);
    *err = problem;
    error_add_context(err, "the limits need a cgroup");
    if (!err->hint[0])
        error_set_hint(err, "run pinfold in a cgroup that has room and is delegated to its user, "
                            "or drop the limit");
    return NULL;
}

void cgroup_get_join_files(const struct cgroup *cgroup, int files[CGROUP_MAX_FILES])
{
    for (size_t i = 0; i < CGROUP_MAX_FILES; i++)
        files[i] = i < cgroup->count ? cgroup->parts[i].join_file : -1;
}

size_t cgroup_get_views(struct cgroup *cgroup, struct cgroup_view views[CGROUP_MAX_FILES])
{
    size_t count = 0;

    for (struct part *part = cgroup->parts; part < cgroup->parts + cgroup->count; part++) {
        const char *name = CONTROLLER_NAMES[__builtin_ctz(part->controllers)];
        if (part->hierarchy.id == 0)
            name = cgroup->count == 1 ? "" : "unified";
        if (read_link(AT_FDCWD, FD_PATH(part->directory.fd), part->path) == 0)
            views[count++] = (struct cgroup_view){part->path, name};
    }
    return count;
}

struct pollfd cgroup_want(const struct cgroup *cgroup)
{
    return (struct pollfd){cgroup->oom.own, cgroup->oom.above < 0 ? POLLPRI : POLLIN, 0};
}

uint64_t cgroup_count_oom(struct cgroup *cgroup)
{
    struct oom_watch *watch = &cgroup->oom;
    char text[512] = "";

    if (watch->own < 0)
        return 0;
    if (watch->above < 0) {
        const char *line =
            pread(watch->own, text, sizeof(text) - 1, 0) < 0 ? NULL : strstr(text, "\noom ");
        return line ? strtoull(line + strlen("\noom "), NULL, 10) : 0;
    }
    /* v1 tells a subtree from the top down, so read in this order the parent is never behind. */
    watch->own_count += take_count(watch->own);
    watch->above_count += take_count(watch->above);
    return watch->own_count > watch->above_count ? watch->own_count - watch->above_count : 0;
}

/* The first number in the file, from whichever part has one; else -1. */
static double read_number(const struct cgroup *cgroup, const char *file)
{
    char text[64];

    for (size_t i = 0; cgroup && i < cgroup->count; i++)
        if (read_text(cgroup->parts[i].directory.fd, file, text, sizeof(text)) == 0)
            return (double)strtoull(text + strcspn(text, "0123456789"), NULL, 10);
    return -1;
}

/* v2 has it from Linux 5.19 on. */
static double read_peak(const struct cgroup *cgroup)
{
    double bytes = read_number(cgroup, "memory.peak");

    return bytes < 0 ? read_number(cgroup, "memory.max_usage_in_bytes") : bytes;
}

bool cgroup_knows_peak(const struct cgroup *cgroup)
{
    return read_peak(cgroup) >= 0;
}

/* On v1, cpu.stat counts periods, and time is counted only where cpuacct is mounted too. */
struct cgroup_usage cgroup_measure(const struct cgroup *cgroup)
{
    bool is_v2 = cgroup && cgroup->parts[0].hierarchy.id == 0;
    double cpu_ms =
        is_v2 ? read_number(cgroup, "cpu.stat") / 1e3 : read_number(cgroup, "cpuacct.usage") / 1e6;

    return (struct cgroup_usage){cpu_ms > 0 ? cpu_ms : 0, (long)(read_peak(cgroup) / 1024)};
}

void cgroup_keep_only_place(struct cgroup *cgroup)
{
    fd_close(&cgroup->oom.own);
    fd_close(&cgroup->oom.above);
    for (size_t i = 0; i < cgroup->count; i++) {
        struct part *part = &cgroup->parts[i];
        fd_close(&part->join_file);
        directory_remove(&part->directory, part->placement.parent);
    }
}

void cgroup_remove(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    cgroup_keep_only_place(cgroup);
    for (size_t i = 0; i < cgroup->count; i++)
        placement_release(&cgroup->parts[i].placement);
    free(cgroup);
}
