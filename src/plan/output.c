/* Where pinfold may write a file of the caller's, given what commands may have done there. */
#include "plan/planner.h"

#include "base/path.h"
#include "plan/trees.h"

#include <string.h>

/* A refusal is reported too, so this takes what it can from a policy that makes no plan. */
static int add_writable(struct planner *planner, const struct policy_path *path)
{
    struct resolution found;
    const char *named;

    if (planner_absolute(planner, path, &named) < 0)
        return planner->err->code == E_SETUP_FAILED ? -1 : 0;
    if (planner_resolve(planner, named, &found) < 0)
        return -1;
    if (!planner->plan->workspace)
        planner->plan->workspace = found.wanted;
    if (strcmp(found.wanted, "/") == 0 || strcmp(found.wanted, "/dev") == 0)
        return 0;
    return planner_remember(planner, &planner->writable, found.wanted);
}

static int find_writable(struct planner *planner)
{
    const struct policy *policy = planner->policy;
    const struct policy_path here = {".", BASE_CALLER};

    if (!policy->scratch &&
        add_writable(planner, policy->workspace.text ? &policy->workspace : &here) < 0)
        return -1;
    if (!planner->plan->workspace)
        planner->plan->workspace = SCRATCH_PATH;
    for (size_t i = 0; i < policy->write.count; i++)
        if (add_writable(planner, &policy->write.items[i]) < 0)
            return -1;
    trees_settle(&planner->writable);
    return 0;
}

int plan_locate_output(struct output_place *place, struct arena *arena, const struct policy *policy,
                       const struct host *host, const char *path, struct error *err)
{
    struct plan unfinished = {0};
    struct planner planner = {&unfinished, arena, policy, host, .err = err};
    struct resolution parent;
    struct resolution whole;
    const char *named;

    if (find_writable(&planner) < 0 ||
        planner_absolute(&planner, &(struct policy_path){path, BASE_CALLER}, &named) < 0)
        return -1;
    place->name = path_name(named);
    const char *directory = arena_format(arena, "%.*s", (int)(place->name - named), named);
    if (planner_resolve(&planner, directory, &parent) < 0 ||
        planner_refuse_escape(&planner, named, &parent, parent.wanted) < 0)
        return -1;
    place->directory = parent.wanted;
    place->exposed = trees_find(&planner.writable, parent.wanted) != NULL;
    if (place->exposed)
        return 0;
    /* The caller's own link may lead into a writable tree, and on from there. */
    if (planner_resolve(&planner, named, &whole) < 0)
        return -1;
    return planner_refuse_escape(&planner, named, &whole, whole.wanted);
}
