/* Finding or making a cgroup whose children have the controllers that a run needs. */
#pragma once

#include "runtime/cgroup/directory.h"
#include "runtime/cgroup/hierarchy.h"

struct placement {
    int parent;               /* or -1 */
    struct directory shelter; /* the leaf to which pinfold has moved from `parent`, if it had to */
    unsigned enabled;         /* the controllers that must go before it can move back */
};

#define PLACEMENT_NONE ((struct placement){.parent = -1, .shelter.fd = -1})

/* Also sweeps the parent. Leaves nothing to release if it fails. */
int placement_find(struct placement *placement, const struct hierarchy *hierarchy,
                   unsigned controllers, struct error *err) MUST_CHECK;

/* Call it when the run's own cgroup is gone. */
void placement_release(struct placement *placement);
