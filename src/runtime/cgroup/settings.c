#include "runtime/cgroup/settings.h"

#include "base/io.h"
#include "base/text.h"
#include "runtime/cgroup/hierarchy.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/sysinfo.h>

/* What the kernel gives every new cgroup. */
#define CPU_PERIOD_US 100000

unsigned settings_controllers(const struct cgroup_limits *limits)
{
    return (limits->memory ? CONTROLLER_BIT(CONTROLLER_MEMORY) : 0) |
           (limits->pids ? CONTROLLER_BIT(CONTROLLER_PIDS) : 0) |
           (limits->millicpus ? CONTROLLER_BIT(CONTROLLER_CPU) : 0);
}

static int set(int cgroup, const char *file, uint64_t value, struct error *err)
{
    char text[24] = "";

    text_append(text, sizeof(text), "%" PRIu64, value);
    if (write_text(cgroup, file, text) < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot set the cgroup's %s", file);
    return 0;
}

/* The file is missing if the kernel does not account for swap, which matters only if there is any.
 */
static int limit_swap(int cgroup, const char *file, uint64_t value, struct error *err)
{
    struct sysinfo host;

    if (set(cgroup, file, value, err) == 0)
        return 0;
    if (err->cause != ENOENT)
        return -1;
    if (sysinfo(&host) == 0 && host.totalswap == 0)
        return 0;
    error_set(err, E_LIMIT_UNENFORCEABLE, "this host has swap, and its cgroups cannot limit that");
    return fail_hint(err, "boot with swapaccount=1, turn swap off, or drop --memory");
}

static int limit_memory_v2(int cgroup, uint64_t bytes, struct error *err)
{
    if (set(cgroup, "memory.max", bytes, err) < 0 || set(cgroup, "memory.oom.group", 1, err) < 0)
        return -1;
    return limit_swap(cgroup, "memory.swap.max", 0, err);
}

/* A new cgroup inherits oom_kill_disable, with which the tree would hang at the limit. */
static int limit_memory_v1(int cgroup, uint64_t bytes, struct error *err)
{
    if (set(cgroup, "memory.limit_in_bytes", bytes, err) < 0 ||
        set(cgroup, "memory.oom_control", 0, err) < 0)
        return -1;
    return limit_swap(cgroup, "memory.memsw.limit_in_bytes", bytes, err);
}

static int limit_cpu(int cgroup, bool is_v2, uint64_t millicpus, struct error *err)
{
    uint64_t quota = millicpus * CPU_PERIOD_US / 1000;

    if (set(cgroup, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", quota, err) == 0)
        return 0;
    /* v1 refuses a quota above an ancestor's, which then binds the tree more tightly than asked. */
    return !is_v2 && err->cause == EINVAL ? 0 : -1;
}

int settings_apply(int cgroup, bool is_v2, unsigned controllers, const struct cgroup_limits *limits,
                   struct error *err)
{
    if ((controllers & CONTROLLER_BIT(CONTROLLER_MEMORY)) &&
        (is_v2 ? limit_memory_v2 : limit_memory_v1)(cgroup, limits->memory, err) < 0)
        return -1;
    if ((controllers & CONTROLLER_BIT(CONTROLLER_PIDS)) &&
        set(cgroup, "pids.max", limits->pids, err) < 0)
        return -1;
    if (controllers & CONTROLLER_BIT(CONTROLLER_CPU))
        return limit_cpu(cgroup, is_v2, limits->millicpus, err);
    return 0;
}
