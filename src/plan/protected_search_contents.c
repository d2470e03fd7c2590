/* What lies in a protected or reported directory: links that lead out of it, and files. */
#include "plan/protected_search.h"

#include "workspace/protected_names.h"

#include <string.h>
#include <sys/stat.h>

#define MAX_DEPTH 3 /* as far as .claude/skills/NAME/scripts */
#define MAX_FILES 10000

struct directory {
    const char *path; /* free of links */
    unsigned depth;
    bool is_protected; /* or only reported */
};

struct contents {
    struct search *search;
    struct directory *queue;
    size_t count;
};

static void queue(struct contents *contents, struct directory directory)
{
    if (contents->count < SENSITIVE_MAX_DIRECTORIES)
        PLANNER_APPEND(contents->search->planner, contents->queue, contents->count, directory);
    else
        contents->search->found->is_partial = true;
}

/* A link to the top of a grant does not make all of the grant such a directory. */
static int queue_if_directory(struct contents *contents, const char *path, bool is_protected)
{
    const struct host *host = contents->search->planner->host;
    struct node node;
    const char *real;

    /* Most are files, and one look is cheaper than following the whole path. */
    if (host->inspect(host, path, &node) == 0 && S_ISREG(node.mode))
        return 0;
    if (search_find_inside(contents->search, path, &real) < 0)
        return -1;
    if (!real || path_set_has(&contents->search->planner->write_grants, real))
        return 0;
    for (size_t i = 0; i < contents->count; i++)
        if (contents->queue[i].depth == 0 && contents->queue[i].is_protected >= is_protected &&
            strcmp(contents->queue[i].path, real) == 0)
            return 0;
    queue(contents, (struct directory){real, 0, is_protected});
    return 0;
}

static int search_entry(struct contents *contents, struct directory directory, struct name name)
{
    struct search *search = contents->search;
    bool is_compared = !directory.is_protected || !search->planner->plan->abilities.own_root;
    bool is_entered = S_ISDIR(name.type) && directory.depth < MAX_DEPTH &&
                      !names_contain(GENERATED_DIRECTORIES, name.name);
    const char *extension = strrchr(name.name, '.');

    /* Every repository has a dozen samples of hooks, which nothing runs. */
    is_compared &= !S_ISREG(name.type) || !extension || strcmp(extension, ".sample") != 0;
    if (!is_compared && !is_entered && !S_ISLNK(name.type))
        return 0;
    const char *path = planner_join(search->planner, directory.path, name.name);
    if (!path)
        return fail_memory(search->planner->err);
    if (is_compared && search->found->reported.count < MAX_FILES)
        search_report(search, path);
    else
        search->found->is_partial |= is_compared;
    if (is_entered)
        queue(contents, (struct directory){path, directory.depth + 1, directory.is_protected});
    if (!S_ISLNK(name.type))
        return 0;
    if (directory.is_protected)
        search_add(search, path);
    return queue_if_directory(contents, path, directory.is_protected);
}

static int search_entries(struct contents *contents, struct directory directory)
{
    struct planner *planner = contents->search->planner;
    struct listing listing;

    if (planner_list(planner, directory.path, &listing) < 0)
        return -1;
    /* A checkout, such as one in .claude/worktrees, is somebody's work and not a setting. */
    if (directory.depth > 0 && listing_has(&listing, ".git")) {
        if (!directory.is_protected || !planner->plan->abilities.own_root)
            search_report(contents->search, planner_join(planner, directory.path, ".git"));
        return 0;
    }
    for (size_t i = 0; i < listing.count; i++)
        if (search_entry(contents, directory, listing.items[i]) < 0)
            return -1;
    return 0;
}

int search_contents(struct search *search)
{
    struct contents contents = {search, NULL, 0};
    const struct sensitive *found = search->found;
    const struct strings *unprotected = &search->planner->plan->watch.unprotected;

    for (size_t i = 0; i < found->paths.count; i++)
        if (!path_set_find(unprotected, found->paths.items[i]) &&
            queue_if_directory(&contents, found->paths.items[i], true) < 0)
            return -1;
    for (size_t i = 0; i < found->reported.count; i++)
        if (queue_if_directory(&contents, found->reported.items[i], false) < 0)
            return -1;
    for (size_t i = 0; i < contents.count; i++)
        if (search_entries(&contents, contents.queue[i]) < 0)
            return -1;
    return 0;
}
