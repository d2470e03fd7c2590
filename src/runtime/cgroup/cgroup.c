#include "runtime/cgroup/cgroup.h"

#include "base/io.h"
#include "runtime/cgroup/oom.h"
#include "runtime/cgroup/placement.h"
#include "runtime/cgroup/settings.h"

#include <fcntl.h>
#include <stdlib.h>

_Static_assert(CGROUP_MAX_FILES >= CONTROLLER_COUNT, "each controller may have its own hierarchy");

/* The run's cgroup in one hierarchy. */
struct part {
    struct hierarchy hierarchy;
    unsigned controllers;
    struct placement placement;
    struct directory directory;
    int join_file;
};

struct cgroup {
    struct part parts[CONTROLLER_COUNT];
    size_t count;
    struct oom_watch oom;
};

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

    if (placement_find(&part->placement, &part->hierarchy, part->controllers, err) < 0)
        return -1;
    if (directory_make(&part->directory, part->placement.parent) < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot make a cgroup");
    int made = part->directory.fd;
    if (settings_apply(made, is_v2, part->controllers, limits, err) < 0)
        return -1;
    /* Moving one thread, as `tasks` does, can spare the kernel a lock that waits for every CPU. */
    part->join_file = openat(made, is_v2 ? "cgroup.procs" : "tasks", O_WRONLY | O_CLOEXEC);
    if (part->join_file < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot open the new cgroup");
    if (part->controllers & CONTROLLER_BIT(CONTROLLER_MEMORY))
        return oom_watch_start(oom, made, part->placement.parent, is_v2, err);
    return 0;
}

static int make_parts(struct cgroup *cgroup, const struct cgroup_limits *limits, struct error *err)
{
    unsigned wanted = settings_controllers(limits);

    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        if ((wanted & CONTROLLER_BIT(each)) && assign_to_part(cgroup, each, err) < 0)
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
    cgroup->oom = OOM_WATCH_NONE;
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

struct pollfd cgroup_want(const struct cgroup *cgroup)
{
    return oom_watch_want(&cgroup->oom);
}

bool cgroup_ran_out_of_memory(struct cgroup *cgroup)
{
    return oom_watch_has_fired(&cgroup->oom);
}

void cgroup_keep_only_place(struct cgroup *cgroup)
{
    oom_watch_stop(&cgroup->oom);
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
