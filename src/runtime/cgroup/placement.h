/* Finding or making a cgroup whose children have the controllers that a run needs. */
#pragma once

#include "runtime/cgroup/directory.h"
#include "runtime/cgroup/hierarchy.h"

struct placement {
    int parent;            /* or -1 */
    struct directory leaf; /* to which pinfold has moved from `parent`, if it had to */
    unsigned enabled;      /* the controllers that must go before it can move back */
};

#define PLACEMENT_NONE ((struct placement){.parent = -1, .leaf.fd = -1})

/* Also sweeps the parent. Leaves nothing to release if it fails. */
int placement_find(struct placement *placement, const struct hierarchy *hierarchy,
                   unsigned controllers, struct error *err) MUST_CHECK;

/* Call it when the run's own cgroup is gone. */
void placement_release(struct placement *placement);

/* ---- scope.c: a transient scope from systemd, the user's manager or for root the system's ---- */

#define SCOPE_SUFFIX ".scope"

/* Moves this process into a new, delegated scope, which systemd removes once it is empty. */
int scope_enter(struct error *err) MUST_CHECK;

/* The conversation alone, on a connected socket. */
int scope_request(int manager, const char *unit, int patience_ms, struct error *err) MUST_CHECK;
