/* Every file by which the host's git could be made to run something, starting from a .git. */
#include "plan/search.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "workspace/git/config.h"
#include "workspace/git/index.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_CONFIGS 32
#define MAX_INDEX ((size_t)64 << 20)

/* clang-format off */
static const char *const OBEYED[] = {
    "hooks", "config", "config.worktree", "commondir", "gitdir", "objects/info/alternates", NULL,
};

static const char *const STORES[] = {
    "objects", "refs", "logs", "hooks", "info", "lfs", "modules", "worktrees", NULL,
};
/* clang-format on */

bool sensitive_in_git(const char *path)
{
    for (const char *const *obeyed = OBEYED; *obeyed; obeyed++)
        if (path_within(path, *obeyed))
            return true;
    return false;
}

/* Git takes any directory with these three names for a repository, and obeys its config. */
bool is_git_directory(const struct listing *listing)
{
    unsigned signs = 0;

    for (size_t i = 0; i < listing->count; i++)
        signs +=
            is_among(listing->items[i].name, (const char *[]){"HEAD", "objects", "refs", NULL});
    return signs == 3;
}

/* A planted link must not get a directory of the host's listed. `real` is NULL if it leads out. */
static int find_inside(struct scan *scan, const char *path, const char **real)
{
    struct resolution found;

    if (planner_resolve(scan->planner, path, &found) < 0)
        return -1;
    bool is_there = found.cause == EACCES || (!found.cause && S_ISDIR(found.node.mode));
    *real = is_there && path_set_find(&scan->planner->writable, found.wanted) ? found.wanted : NULL;
    return 0;
}

static int list_inside(struct scan *scan, const char *path, struct listing *listing)
{
    const char *real;

    *listing = (struct listing){0};
    if (find_inside(scan, path, &real) < 0)
        return -1;
    return real ? scan_list(scan, path, listing) : 0;
}

int scan_queue_git(struct scan *scan, struct place place)
{
    struct planner *planner = scan->planner;
    const char *real;

    if (find_inside(scan, place.path, &real) < 0)
        return -1;
    const char *key = real ? arena_format(planner->arena, "%d%s", place.kind, real) : NULL;
    if (!real || (key && strings_contain(&scan->git_places, key)))
        return 0;
    if (scan->git_places.count == SENSITIVE_MAX_DIRECTORIES) {
        scan->found->is_partial = true;
        return 0;
    }
    return planner_remember(planner, &scan->git_places, key) < 0 ? -1 : scan_queue(scan, place);
}

/* Queues the git directory that a file points to. */
static int follow(struct scan *scan, const char *directory, const char *name, const char *prefix,
                  const char *checkout)
{
    struct resolution found;

    if (planner_follow_pointer(scan->planner, directory, name, prefix, &found) < 0)
        return -1;
    if (!found.path)
        return 0;
    return scan_queue_git(scan, (struct place){found.wanted, PLACE_GIT_DIRECTORY, 0, checkout});
}

int scan_dot_git(struct scan *scan, const char *checkout)
{
    const char *path = planner_join(scan->planner, checkout, ".git");
    const char *real;

    if (find_inside(scan, path, &real) < 0)
        return -1;
    if (real)
        return scan_queue_git(scan, (struct place){path, PLACE_GIT_DIRECTORY, 0, checkout});
    return scan_add_if_there(scan, path) < 0 ? -1
                                             : follow(scan, checkout, ".git", "gitdir: ", checkout);
}

/* Unless that would make a whole grant read-only, or report on a path outside all of them. */
static int add_named(struct scan *scan, const char *base, const char *value)
{
    struct planner *planner = scan->planner;
    const char *path = planner_git_path(planner, base, value);
    struct resolution found;

    if (planner_resolve(planner, path, &found) < 0)
        return -1;
    bool has_link = planner_crosses_writable_link(planner, &found);
    bool matters = has_link || path_set_find(&planner->writable, found.wanted);
    if (resolution_is_missing(&found) && path_set_find(&planner->writable, found.wanted) &&
        planner_remember(planner, &planner->plan->watch.missing, found.wanted) < 0)
        return -1;
    path = has_link ? path : found.wanted;
    return matters && !path_set_has(&planner->write_grants, found.wanted)
               ? scan_add_if_there(scan, path)
               : 0;
}

/* Appends the files that it includes. Each checkout takes a relative hooksPath from its own top. */
static int scan_config(struct scan *scan, const struct place *place, const char *file,
                       struct strings *files, size_t *hash_size)
{
    struct planner *planner = scan->planner;
    const char *directory =
        arena_format(planner->arena, "%.*s", (int)(path_name(file) - file), file);
    struct git_setting setting = {0};
    struct resolution found;
    const char *text = NULL;

    if (planner_resolve(planner, file, &found) < 0 ||
        (!found.cause && planner_read(planner, found.path, &text) < 0))
        return -1;
    for (struct span rest = span_of(text ? text : ""); gitconfig_next(&rest, &setting);) {
        if (git_setting_is(&setting, "extensions", "objectformat"))
            *hash_size = strcmp(setting.value, "sha256") == 0 ? 32 : 20;
        if ((git_setting_is(&setting, "include", "path") ||
             git_setting_is(&setting, "includeif", "path")) &&
            (add_named(scan, directory, setting.value) < 0 ||
             planner_remember(planner, files, planner_git_path(planner, directory, setting.value)) <
                 0))
            return -1;
        if (git_setting_is(&setting, "core", "hookspath") &&
            (add_named(scan, place->checkout ? place->checkout : place->path, setting.value) < 0 ||
             add_named(scan, planner->plan->workspace, setting.value) < 0))
            return -1;
    }
    return 0;
}

static int scan_configs(struct scan *scan, const struct place *place, size_t *hash_size)
{
    struct planner *planner = scan->planner;
    struct strings files = {0};

    if (planner_list_git_configs(planner, &files) < 0 ||
        planner_remember(planner, &files, planner_join(planner, place->path, "config")) < 0 ||
        planner_remember(planner, &files, planner_join(planner, place->path, "config.worktree")) <
            0)
        return -1;
    for (size_t i = 0; i < files.count && i < MAX_CONFIGS; i++)
        if (scan_config(scan, place, files.items[i], &files, hash_size) < 0)
            return -1;
    scan->found->is_partial |= files.count > MAX_CONFIGS;
    return 0;
}

/* A hook is often a link to a script in the tree. */
static int scan_hooks(struct scan *scan, const char *directory)
{
    const char *hooks = planner_join(scan->planner, directory, "hooks");
    struct listing listing;

    if (list_inside(scan, hooks, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        if (S_ISLNK(listing.items[i].type) &&
            scan_add(scan, planner_join(scan->planner, hooks, listing.items[i].name)) < 0)
            return -1;
    return 0;
}

/* A worktree that is absent inside looks abandoned, and `git worktree prune` would remove it. */
static int scan_worktrees(struct scan *scan, const char *directory)
{
    struct planner *planner = scan->planner;
    const char *worktrees = planner_join(planner, directory, "worktrees");
    struct listing listing;

    if (list_inside(scan, worktrees, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *own = planner_join(planner, worktrees, listing.items[i].name);
        struct resolution back;
        if (planner_follow_pointer(planner, own, "gitdir", "", &back) < 0)
            return -1;
        bool is_present = back.path && path_set_find(&planner->writable, back.wanted);
        char *checkout = is_present ? arena_copy(planner->arena, back.wanted) : NULL;
        if (checkout)
            path_cut_name(checkout);
        if ((checkout ? scan_queue_git(scan, (struct place){own, PLACE_GIT_DIRECTORY, 0, checkout})
                      : scan_add(scan, own)) < 0)
            return -1;
    }
    return 0;
}

/* A plain `git status` enters each submodule that the index names, wherever that lies. */
static int scan_index(struct scan *scan, const char *path, const char *checkout, size_t hash_size)
{
    SCOPED(arena_release) struct arena arena = {0};
    const struct host *host = scan->planner->host;
    struct span bytes = {"", 0, false};
    struct git_index index;

    if (!path)
        return fail_memory(scan->planner->err);
    errno = host->read(host, path, MAX_INDEX, &arena, &bytes);
    if (errno && errno != ENOENT && errno != ENOTDIR && errno != EINVAL && errno != EACCES)
        return fail_errno(scan->planner->err, E_PATH_INACCESSIBLE, "cannot read %s", path);
    if (!git_index_open(&index, bytes, hash_size)) {
        scan->found->is_partial |= errno == EINVAL || errno == EACCES;
        return 0;
    }
    for (size_t count = 0; count < SENSITIVE_MAX_DIRECTORIES && git_index_next_submodule(&index);
         count++) {
        const char *submodule = planner_join(scan->planner, checkout, index.path);
        const char *real;
        if (find_inside(scan, submodule, &real) < 0 || (real && scan_dot_git(scan, real) < 0))
            return -1;
    }
    scan->found->is_partial |= index.left > 0;
    return 0;
}

static int scan_indexes(struct scan *scan, const struct place *place, size_t hash_size)
{
    struct listing listing;

    if (list_inside(scan, place->path, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if ((strcmp(name, "index") == 0 || text_starts_with(name, "sharedindex.")) &&
            scan_index(scan, planner_join(scan->planner, place->path, name), place->checkout,
                       hash_size) < 0)
            return -1;
    }
    return 0;
}

static int scan_git_directory(struct scan *scan, struct place place)
{
    struct planner *planner = scan->planner;
    struct resolution checkout;
    size_t hash_size = 20;

    for (const char *const *name = OBEYED; *name; name++)
        if (scan_add_if_there(scan, planner_join(planner, place.path, *name)) < 0)
            return -1;
    if (planner_find_checkout(planner, place.path, &checkout) < 0)
        return -1;
    if (!place.checkout && checkout.path && path_set_find(&planner->writable, checkout.wanted))
        place.checkout = checkout.wanted;
    if (scan_configs(scan, &place, &hash_size) < 0 || scan_hooks(scan, place.path) < 0 ||
        scan_worktrees(scan, place.path) < 0 || follow(scan, place.path, "commondir", "", NULL) < 0)
        return -1;
    if (place.checkout && scan_indexes(scan, &place, hash_size) < 0)
        return -1;
    return scan_queue_git(
        scan, (struct place){planner_join(planner, place.path, "modules"), .kind = PLACE_MODULES});
}

/* Looking like a git directory does not end the search: three empty files would do that. */
static int scan_modules(struct scan *scan, const char *directory)
{
    struct listing listing;

    if (scan_list(scan, directory, &listing) < 0)
        return -1;
    bool is_git = is_git_directory(&listing);
    if (is_git && scan_queue_git(scan, (struct place){directory, .kind = PLACE_GIT_DIRECTORY}) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if (S_ISDIR(listing.items[i].type) && !(is_git && is_among(name, STORES)) &&
            scan_queue_git(scan, (struct place){planner_join(scan->planner, directory, name),
                                                .kind = PLACE_MODULES}) < 0)
            return -1;
    }
    return 0;
}

int scan_git_place(struct scan *scan, const struct place *place)
{
    return place->kind == PLACE_MODULES ? scan_modules(scan, place->path)
                                        : scan_git_directory(scan, *place);
}
