#include "plan/sensitive.h"

#include "base/path.h"
#include "plan/gitconfig.h"
#include "plan/trees.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* clang-format off */
static const char *const ANYWHERE[] = {
    ".git", ".gitconfig", ".gitmodules", ".husky", ".pre-commit-config.yaml",
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
    ".envrc", ".ssh", ".vscode", ".idea", ".zed", ".devcontainer",
    ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf",
    ".continue", ".aider.conf.yml",
    NULL,
};

static const char *const IN_CONFIG[] = {"fish", "git", "autostart", "systemd", "direnv", NULL};

static const char *const IN_GIT_DIRECTORY[] = {
    "hooks", "config", "config.worktree", "commondir", "gitdir", "objects/info/alternates", NULL,
};

/* Not entered: tools remove these whole, which a protected file in them would prevent. */
static const char *const GENERATED[] = {
    "node_modules", "vendor", "build", "target", "dist", "out", "tmp", "venv", "__pycache__", NULL,
};
/* clang-format on */

struct place {
    const char *path;
    enum {
        PLACE_DIRECTORY,
        PLACE_GIT_DIRECTORY,
        PLACE_MODULES, /* holds git directories, at any depth */
    } kind;
    unsigned depth; /* at 0, it is scanned however many others there are */
};

struct scan {
    struct planner *planner;
    struct sensitive *found;
    struct place *places;
    size_t place_count;
    size_t optional_places;
};

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static int add(struct scan *scan, const char *path)
{
    return planner_remember(scan->planner, &scan->found->paths, path);
}

static int queue(struct scan *scan, struct place place)
{
    if (place.depth > 0 && scan->optional_places++ >= SENSITIVE_MAX_DIRECTORIES) {
        scan->found->is_partial = true;
        return 0;
    }
    struct place *places =
        arena_extend(scan->planner->arena, scan->places, scan->place_count, sizeof(place));
    if (!places || !place.path)
        return fail_memory(scan->planner->err);
    places[scan->place_count++] = place;
    scan->places = places;
    return 0;
}

/* One that cannot be looked at is added as well: its owner could open the way to it later. */
static int add_if_there(struct scan *scan, const char *path)
{
    const struct host *host = scan->planner->host;
    struct node node;

    if (!path)
        return fail_memory(scan->planner->err);
    errno = host->inspect(host, path, &node);
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG)
        return 0;
    if (errno && errno != EACCES)
        return fail_errno(scan->planner->err, E_PATH_INACCESSIBLE, "cannot look at %s", path);
    return add(scan, path);
}

/* One that cannot be listed is added whole, unless it is the grant itself. */
static int list(struct scan *scan, const char *path, struct listing *listing)
{
    if (planner_list(scan->planner, path, listing) < 0)
        return -1;
    return listing->is_forbidden && !trees_have(&scan->planner->write_grants, path)
               ? add(scan, path)
               : 0;
}

static int scan_git_config(struct scan *scan, const char *directory)
{
    struct planner *planner = scan->planner;
    struct git_setting setting = {0};
    const char *text;

    if (planner_read(planner, planner_join(planner, directory, "config"), &text) < 0)
        return -1;
    for (struct span rest = span_of(text ? text : ""); gitconfig_next(&rest, &setting);) {
        bool is_hooks = git_setting_is(&setting, "core", "hookspath");
        if (!is_hooks && !git_setting_is(&setting, "include", "path") &&
            !git_setting_is(&setting, "includeif", "path"))
            continue;
        const char *base = is_hooks ? planner_join(planner, directory, "..") : directory;
        struct resolution found;
        const char *path = planner_git_path(planner, base, setting.value);
        if (planner_resolve(planner, path, &found) < 0)
            return -1;
        if (!trees_have(&planner->write_grants, found.wanted) && add_if_there(scan, path) < 0)
            return -1;
    }
    return 0;
}

/* A hook is often a link to a script in the tree. */
static int scan_hooks(struct scan *scan, const char *directory)
{
    const char *hooks = planner_join(scan->planner, directory, "hooks");
    struct listing listing;

    if (planner_list(scan->planner, hooks, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        if (S_ISLNK(listing.items[i].type) &&
            add(scan, planner_join(scan->planner, hooks, listing.items[i].name)) < 0)
            return -1;
    return 0;
}

/* A worktree that is absent inside looks abandoned, and `git worktree prune` would remove it. */
static int scan_worktrees(struct scan *scan, const char *directory)
{
    struct planner *planner = scan->planner;
    const char *worktrees = planner_join(planner, directory, "worktrees");
    struct listing listing;

    if (list(scan, worktrees, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *own = planner_join(planner, worktrees, listing.items[i].name);
        struct resolution back;
        if (planner_follow_pointer(planner, own, "gitdir", "", &back) < 0)
            return -1;
        bool is_present = back.path && trees_find(&planner->writable, back.wanted);
        if ((is_present ? queue(scan, (struct place){own, PLACE_GIT_DIRECTORY, 1})
                        : add(scan, own)) < 0)
            return -1;
    }
    return 0;
}

static int scan_git_directory(struct scan *scan, const char *directory)
{
    struct planner *planner = scan->planner;
    struct resolution worktree;

    for (const char *const *name = IN_GIT_DIRECTORY; *name; name++)
        if (add_if_there(scan, planner_join(planner, directory, *name)) < 0)
            return -1;
    if (scan_git_config(scan, directory) < 0 || scan_hooks(scan, directory) < 0 ||
        scan_worktrees(scan, directory) < 0 ||
        planner_find_checkout(planner, directory, &worktree) < 0)
        return -1;
    /* A submodule's .git file may lie deeper than the search goes. */
    if (worktree.path && !worktree.cause && trees_find(&planner->writable, worktree.path) &&
        strcmp(path_name(directory), ".git") != 0 &&
        add_if_there(scan, planner_join(planner, worktree.path, ".git")) < 0)
        return -1;
    return queue(scan,
                 (struct place){planner_join(planner, directory, "modules"), PLACE_MODULES, 0});
}

static bool is_git_directory(const struct listing *listing)
{
    unsigned signs = 0;

    for (size_t i = 0; i < listing->count; i++)
        signs +=
            is_among(listing->items[i].name, (const char *[]){"HEAD", "objects", "refs", NULL});
    return signs == 3;
}

static int scan_modules(struct scan *scan, const char *directory)
{
    struct listing listing;

    if (list(scan, directory, &listing) < 0)
        return -1;
    if (is_git_directory(&listing))
        return scan_git_directory(scan, directory);
    for (size_t i = 0; i < listing.count; i++)
        if (S_ISDIR(listing.items[i].type) &&
            queue(scan,
                  (struct place){planner_join(scan->planner, directory, listing.items[i].name),
                                 PLACE_MODULES, 1}) < 0)
            return -1;
    return 0;
}

static int scan_name(struct scan *scan, const struct place *place, struct name name)
{
    bool in_config = strcmp(path_name(place->path), ".config") == 0;
    bool is_sensitive = is_among(name.name, in_config ? IN_CONFIG : ANYWHERE);
    bool is_entered = S_ISDIR(name.type) && place->depth < SENSITIVE_DEPTH && !in_config &&
                      (name.name[0] != '.' || strcmp(name.name, ".config") == 0) &&
                      !is_among(name.name, GENERATED);

    if (!is_sensitive && !is_entered)
        return 0;
    const char *path = planner_join(scan->planner, place->path, name.name);
    if (!S_ISREG(name.type) && strcmp(name.name, ".git") == 0)
        return queue(scan, (struct place){path, PLACE_GIT_DIRECTORY, 0});
    return is_sensitive ? add(scan, path)
                        : queue(scan, (struct place){path, PLACE_DIRECTORY, place->depth + 1});
}

static int scan_directory(struct scan *scan, const struct place *place)
{
    struct listing listing;

    if (list(scan, place->path, &listing) < 0)
        return -1;
    if (listing.is_forbidden && place->depth == 0) {
        for (const char *const *name = ANYWHERE; *name; name++)
            if (add_if_there(scan, planner_join(scan->planner, place->path, *name)) < 0)
                return -1;
    }
    /* Git takes any directory with these three names for a repository, and obeys its config. */
    bool is_bare = is_git_directory(&listing);
    if (is_bare && scan_git_directory(scan, place->path) < 0)
        return -1;
    struct place last = {place->path, PLACE_DIRECTORY, SENSITIVE_DEPTH};
    for (size_t i = 0; i < listing.count; i++)
        if (scan_name(scan, is_bare ? &last : place, listing.items[i]) < 0)
            return -1;
    return 0;
}

/* Breadth first, so that a limit cuts off only the deepest. */
int sensitive_find(struct planner *planner, struct sensitive *found)
{
    struct scan scan = {planner, found, .places = NULL};

    *found = (struct sensitive){0};
    for (size_t i = 0; i < planner->write_grants.count; i++)
        if (queue(&scan, (struct place){planner->write_grants.items[i], PLACE_DIRECTORY, 0}) < 0)
            return -1;
    for (size_t i = 0; i < scan.place_count; i++) {
        struct place place = scan.places[i];
        int outcome = place.kind == PLACE_DIRECTORY ? scan_directory(&scan, &place)
                      : place.kind == PLACE_MODULES ? scan_modules(&scan, place.path)
                                                    : scan_git_directory(&scan, place.path);
        if (outcome < 0)
            return -1;
    }
    trees_sort(&found->paths);
    return 0;
}
