#include "plan/glob.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* A directory, and the component of the pattern that its names are to match. */
struct task {
    const char *directory;
    size_t component;
};

struct search {
    struct planner *planner;
    struct strings components;
    struct strings *matches;
    struct task *tasks;
    size_t task_count;
    struct task current;
};

bool is_pattern(const char *text)
{
    return strpbrk(text, "*?[") != NULL;
}

static bool is_recursive(const struct search *search, size_t component)
{
    return component + 1 < search->components.count &&
           strcmp(search->components.items[component], "**") == 0;
}

/* The steps return 0 or an errno. */

static int reach(struct search *search, const char *name, size_t component)
{
    struct arena *arena = search->planner->arena;
    const char *directory = search->current.directory;
    const char *path = arena_format(arena, "%s/%s", directory[1] ? directory : "", name);

    if (component == search->components.count)
        return search->matches->count >= POLICY_MAX_PATHS      ? E2BIG
               : strings_add(search->matches, arena, path) < 0 ? ENOMEM
                                                               : 0;
    struct task task = {path, component};
    return !path || ARENA_APPEND(arena, search->tasks, search->task_count, task) < 0 ? ENOMEM : 0;
}

/* "**" and what follows it are matched in one listing. */
static int visit(void *context, const char *name, mode_t type)
{
    struct search *search = context;
    size_t component = search->current.component;
    int cause = 0;

    if (is_recursive(search, component)) {
        cause = S_ISDIR(type) ? reach(search, name, component) : 0;
        component++;
    }
    bool is_last = component + 1 == search->components.count;
    if (!cause && (is_last || S_ISDIR(type) || S_ISLNK(type)) &&
        fnmatch(search->components.items[component], name, 0) == 0)
        cause = reach(search, name, component + 1);
    return cause;
}

static int work(struct search *search)
{
    const struct host *host = search->planner->host;
    const char *directory = search->current.directory;
    const char *component = search->components.items[search->current.component];

    /* A plain name needs no listing, unless it is the last and so must be there. */
    bool is_last = search->current.component + 1 == search->components.count;
    if (strcmp(component, "..") == 0 || (!is_last && !strpbrk(component, "*?[\\")))
        return reach(search, component, search->current.component + 1);
    if (strcmp(directory, "/proc") == 0 || strcmp(directory, "/sys") == 0)
        return 0;
    if (search->planner->denying)
        planner_remember(search->planner, &search->planner->plan->watch.searched, directory);
    int cause = host->list(host, directory, visit, search);
    if (cause == EACCES)
        return strings_add(search->matches, search->planner->arena, directory) < 0 ? ENOMEM : 0;
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP ? 0 : cause;
}

static void split(struct search *search, const char *pattern)
{
    struct strings *components = &search->components;
    const char *name;
    size_t length;

    while ((name = path_next(&pattern, &length))) {
        const char *copy = arena_format(search->planner->arena, "%.*s", (int)length, name);
        if (copy && (strcmp(copy, ".") == 0 ||
                     (strcmp(copy, "**") == 0 && components->count > 0 &&
                      strcmp(components->items[components->count - 1], "**") == 0)))
            continue;
        planner_remember(search->planner, components, copy);
    }
}

int glob_expand(struct planner *planner, const char *base, const char *pattern,
                struct strings *matches)
{
    struct search search = {planner, .matches = matches, .current = {base, 0}};

    split(&search, pattern);
    if (search.components.count == 0)
        return 0;
    if (planner->denying)
        PLANNER_APPEND(planner, planner->plan->watch.patterns, planner->plan->watch.pattern_count,
                       (struct denied_pattern){base, search.components,
                                               planner->denying == &planner->policy->hide});
    while ((errno = work(&search)) == 0 && search.task_count > 0)
        search.current = search.tasks[--search.task_count];
    if (errno == E2BIG) {
        error_set(planner->err, E_POLICY_TOO_LARGE, "%s matches more than 50,000 paths", pattern);
        return fail_hint(planner->err, "name the directories that hold them instead");
    }
    if (errno)
        return fail_errno(planner->err, E_PATH_INACCESSIBLE, "cannot search %s for %s",
                          search.current.directory, pattern);
    return 0;
}
