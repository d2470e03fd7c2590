/* Every file by which the host's git could be made to run something, starting from a .git. */
#include "plan/protected_search.h"

#include "workspace/git/config.h"
#include "workspace/git/index.h"
#include "workspace/protected_names.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_CONFIGS 32
#define MAX_INDEX ((size_t)64 << 20)

static bool listing_has(const void *directory, const char *name)
{
    const struct listing *listing = directory;

    for (size_t i = 0; i < listing->count; i++)
        if (strcmp(listing->items[i].name, name) == 0)
            return true;
    return false;
}

enum git_directory_match listing_match_git(const struct listing *listing)
{
    return git_directory_match(listing_has, listing);
}

/* A planted link must not get a directory of the host's listed. `real` is NULL if it leads out. */
static int find_inside(struct search *search, const char *path, const char **real)
{
    struct resolution found;

    if (planner_resolve(search->planner, path, &found) < 0)
        return -1;
    bool is_there = found.cause == EACCES || (!found.cause && S_ISDIR(found.node.mode));
    *real =
        is_there && path_set_find(&search->planner->writable, found.wanted) ? found.wanted : NULL;
    return 0;
}

static int list_inside(struct search *search, const char *path, struct listing *listing)
{
    const char *real;

    *listing = (struct listing){0};
    if (find_inside(search, path, &real) < 0)
        return -1;
    return real ? search_list(search, path, listing) : 0;
}

/* Once each, but again if its checkout has become known: its index and hooksPath need that. */
int search_queue_git(struct search *search, enum place_kind kind, const char *path,
                     const char *checkout)
{
    const char *real;
    size_t count = 0;

    if (find_inside(search, path, &real) < 0)
        return -1;
    if (!real)
        return 0;
    for (size_t i = 0; i < search->place_count; i++) {
        const struct place *known = &search->places[i];
        if (known->kind == kind && strcmp(known->real, real) == 0 && (known->checkout || !checkout))
            return 0;
        count += known->kind != PLACE_DIRECTORY;
    }
    if (count < SENSITIVE_MAX_DIRECTORIES)
        search_queue(search, (struct place){path, kind, 0, checkout, real});
    else
        search->found->is_partial = true;
    return 0;
}

/* Queues the git directory that a file points to. */
static int follow(struct search *search, const char *directory, const char *name,
                  const char *prefix, const char *checkout)
{
    struct resolution found;

    if (planner_follow_pointer(search->planner, directory, name, prefix, &found) < 0)
        return -1;
    return found.path ? search_queue_git(search, PLACE_GIT_DIRECTORY, found.wanted, checkout) : 0;
}

int search_dot_git(struct search *search, const char *checkout)
{
    const char *path = planner_join(search->planner, checkout, ".git");
    const char *real;

    if (find_inside(search, path, &real) < 0)
        return -1;
    if (real)
        return search_queue_git(search, PLACE_GIT_DIRECTORY, path, checkout);
    return search_add_if_there(search, path) < 0
               ? -1
               : follow(search, checkout, ".git", "gitdir: ", checkout);
}

/* Unless that would make a whole grant read-only, or report on a path outside all of them. */
static int add_named(struct search *search, const char *base, const char *value)
{
    struct planner *planner = search->planner;
    const char *path = planner_git_path(planner, base, value);
    struct resolution found;

    if (planner_resolve(planner, path, &found) < 0)
        return -1;
    bool has_link = planner_crosses_writable_link(planner, &found);
    bool matters = has_link || path_set_find(&planner->writable, found.wanted);
    if (resolution_is_missing(&found) && path_set_find(&planner->writable, found.wanted))
        planner_remember(planner, &planner->plan->watch.missing, found.wanted);
    path = has_link ? path : found.wanted;
    return matters && !path_set_has(&planner->write_grants, found.wanted)
               ? search_add_if_there(search, path)
               : 0;
}

/* Appends the files that it includes. Each checkout takes a relative hooksPath from its own top. */
static int search_config(struct search *search, const struct place *place, const char *file,
                         struct strings *files, size_t *hash_size)
{
    struct planner *planner = search->planner;
    const char *directory =
        arena_format(planner->arena, "%.*s", (int)(path_name(file) - file), file);
    struct git_setting setting = {0};
    struct resolution found;
    const char *text = NULL;

    if (planner_resolve(planner, file, &found) < 0 ||
        (!found.cause && planner_read(planner, found.path, &text) < 0))
        return -1;
    for (struct span rest = span_of(text ? text : ""); git_config_next(&rest, &setting);) {
        if (git_setting_is(&setting, "extensions", "objectformat"))
            *hash_size = strcmp(setting.value, "sha256") == 0 ? 32 : 20;
        if (git_setting_is(&setting, "include", "path") ||
            git_setting_is(&setting, "includeif", "path")) {
            planner_remember(planner, files, planner_git_path(planner, directory, setting.value));
            if (add_named(search, directory, setting.value) < 0)
                return -1;
        }
        if (git_setting_is(&setting, "core", "hookspath") &&
            (add_named(search, place->checkout ? place->checkout : place->path, setting.value) <
                 0 ||
             add_named(search, planner->plan->workspace, setting.value) < 0))
            return -1;
    }
    return 0;
}

static int search_configs(struct search *search, const struct place *place, size_t *hash_size)
{
    struct planner *planner = search->planner;
    struct strings files = {0};

    planner_list_git_configs(planner, &files);
    planner_remember(planner, &files, planner_join(planner, place->path, "config"));
    planner_remember(planner, &files, planner_join(planner, place->path, "config.worktree"));
    for (size_t i = 0; i < files.count && i < MAX_CONFIGS; i++)
        if (search_config(search, place, files.items[i], &files, hash_size) < 0)
            return -1;
    search->found->is_partial |= files.count > MAX_CONFIGS;
    return 0;
}

/* A hook is often a link to a script in the tree. */
static int search_hooks(struct search *search, const char *directory)
{
    const char *hooks = planner_join(search->planner, directory, "hooks");
    struct listing listing;

    if (list_inside(search, hooks, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        if (S_ISLNK(listing.items[i].type))
            search_add(search, planner_join(search->planner, hooks, listing.items[i].name));
    return 0;
}

/* A worktree that is absent inside looks abandoned, and `git worktree prune` would remove it. */
static int search_worktrees(struct search *search, const char *directory)
{
    struct planner *planner = search->planner;
    const char *worktrees = planner_join(planner, directory, "worktrees");
    struct listing listing;

    if (list_inside(search, worktrees, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *own = planner_join(planner, worktrees, listing.items[i].name);
        struct resolution back;
        if (planner_follow_pointer(planner, own, "gitdir", "", &back) < 0)
            return -1;
        bool is_present = back.path && path_set_find(&planner->writable, back.wanted);
        const char *checkout = is_present ? planner_parent(planner, back.wanted) : NULL;
        if (!checkout)
            search_add(search, own);
        else if (search_queue_git(search, PLACE_GIT_DIRECTORY, own, checkout) < 0)
            return -1;
    }
    return 0;
}

/* A plain `git status` enters each submodule that the index names, wherever that lies. */
static int search_index(struct search *search, const char *path, const char *checkout,
                        size_t hash_size)
{
    SCOPED(arena_release) struct arena arena = {0};
    const struct host *host = search->planner->host;
    struct span bytes = {"", 0, false};
    struct git_index index;

    if (!path)
        return fail_memory(search->planner->err);
    errno = host->read(host, path, MAX_INDEX, &arena, &bytes);
    if (errno && errno != ENOENT && errno != ENOTDIR && errno != EINVAL && errno != EACCES)
        return fail_errno(search->planner->err, E_PATH_INACCESSIBLE, "cannot read %s", path);
    if (!git_index_open(&index, bytes, hash_size)) {
        search->found->is_partial |= errno == EINVAL || errno == EACCES;
        return 0;
    }
    for (size_t count = 0; count < SENSITIVE_MAX_DIRECTORIES && git_index_next_submodule(&index);
         count++) {
        const char *submodule = planner_join(search->planner, checkout, index.path);
        const char *real;
        if (find_inside(search, submodule, &real) < 0 || (real && search_dot_git(search, real) < 0))
            return -1;
    }
    search->found->is_partial |= index.left > 0;
    return 0;
}

static int search_indexes(struct search *search, const struct place *place, size_t hash_size)
{
    struct listing listing;

    if (list_inside(search, place->path, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if ((strcmp(name, "index") == 0 || text_starts_with(name, "sharedindex.")) &&
            search_index(search, planner_join(search->planner, place->path, name), place->checkout,
                         hash_size) < 0)
            return -1;
    }
    return 0;
}

int search_git_directory(struct search *search, struct place place)
{
    struct planner *planner = search->planner;
    struct resolution checkout;
    size_t hash_size = 20;

    if (place.real)
        planner_remember(planner, &planner->plan->watch.git_directories, place.real);
    for (const char *const *name = PROTECTED_IN_GIT; *name; name++)
        if (search_add_if_there(search, planner_join(planner, place.path, *name)) < 0)
            return -1;
    if (planner_find_checkout(planner, place.path, &checkout) < 0)
        return -1;
    if (!place.checkout && checkout.path && path_set_find(&planner->writable, checkout.wanted))
        place.checkout = checkout.wanted;
    if (search_configs(search, &place, &hash_size) < 0 || search_hooks(search, place.path) < 0 ||
        search_worktrees(search, place.path) < 0 ||
        follow(search, place.path, "commondir", "", NULL) < 0)
        return -1;
    if (place.checkout && search_indexes(search, &place, hash_size) < 0)
        return -1;
    return search_queue_git(search, PLACE_MODULES, planner_join(planner, place.path, "modules"),
                            NULL);
}
