/*
 * A grant brings along the links by which it is named. So a link that the command followed is kept
 * by naming, through it, something that is granted anyway: that adds no access.
 */
#include "tools/learn/learner.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/resolve.h"

static bool is_granted(const struct learner *learner, const char *path)
{
    return plan_shows_host_at(learner->base, path) || path_set_find(&learner->reads, path) ||
           path_set_find(&learner->writes, path);
}

static const char *find_grant_within(const struct learner *learner, const char *tree)
{
    const char *grant = paths_find_within(&learner->reads, tree);

    grant = grant ? grant : paths_find_within(&learner->writes, tree);
    return grant ? grant : paths_find_within(&learner->aliases, tree);
}

static bool is_there(const struct learner *learner, const char *path)
{
    for (size_t i = 0; i < learner->base->entry_count; i++)
        if (path_within(learner->base->entries[i].target, path))
            return true;
    return is_granted(learner, path) || find_grant_within(learner, path);
}

/* `onward` is empty for a link, and "/.." for a detour. */
static int add_alias(struct learner *learner, const char *hop, const char *onward)
{
    SCOPED(arena_release) struct arena arena = {0};
    const char *named = arena_format(&arena, "%s%s", hop, onward);
    const char *workspace = learner->base->workspace;
    struct resolution found;

    if (!named)
        return fail_memory(learner->err);
    if (learner->aliases.count > PROPOSAL_MAX_GRANTS || is_there(learner, hop))
        return 0;
    if (resolve(learner->host, &arena, named, &found, learner->err) < 0)
        return -1;
    if (found.cause)
        return 0;
    if (is_granted(learner, found.path) && !learner_why_not_read(learner, found.path))
        return learner_add(learner, &learner->aliases, named);
    const char *grant = find_grant_within(learner, found.path);
    if (!grant && path_within(workspace, found.path) && is_granted(learner, workspace))
        grant = workspace;
    if (!grant)
        return 0;
    return learner_add(learner, &learner->aliases,
                       arena_format(&arena, "%s/%s", named, path_below(grant, found.path)));
}

int learn_links(struct learner *learner)
{
    size_t known;

    paths_sort_unique(&learner->links);
    paths_sort_unique(&learner->detours);
    /* A link may lead only to another, which must have its name first. */
    do {
        known = learner->aliases.count;
        for (size_t i = 0; i < learner->links.count; i++)
            if (add_alias(learner, learner->links.items[i], "") < 0)
                return -1;
        for (size_t i = 0; i < learner->detours.count; i++)
            if (add_alias(learner, learner->detours.items[i], "/..") < 0)
                return -1;
    } while (learner->aliases.count > known);
    return 0;
}
