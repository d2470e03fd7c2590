#include "plan/search.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* clang-format off */
static const char *const ANYWHERE[] = {
    ".gitconfig", ".gitmodules", ".husky", ".pre-commit-config.yaml",
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
    ".envrc", ".ssh", ".vscode", ".idea", ".zed", ".devcontainer",
    ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf",
    ".continue", ".aider.conf.yml",
    NULL,
};

static const char *const IN_CONFIG[] = {"fish", "git", "autostart", "systemd", "direnv", NULL};

/* Not entered: tools remove these whole, which a protected file in them would prevent. */
static const char *const GENERATED[] = {
    "node_modules", "vendor", "build", "target", "dist", "out", "tmp", "venv", "__pycache__", NULL,
};
/* clang-format on */

bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

bool sensitive_by_name(const char *path, const char *tree, bool is_directory)
{
    const char *rest = path + strlen(tree);
    bool in_config = strcmp(path_name(tree), ".config") == 0;
    bool is_generated = false;
    size_t length;

    for (const char *start; (start = path_next(&rest, &length));) {
        char name[NAME_MAX + 1] = "";
        text_append(name, sizeof(name), "%.*s", (int)length, start);
        /* A file or link of these names says where the real one is. */
        bool redirects = !*rest && !is_directory;
        if (strcmp(name, ".git") == 0 && (redirects || (*rest && sensitive_in_git(rest + 1))))
            return true;
        if (!is_generated && (is_among(name, in_config ? IN_CONFIG : ANYWHERE) ||
                              (redirects && strcmp(name, ".config") == 0)))
            return true;
        in_config = strcmp(name, ".config") == 0;
        is_generated |= is_among(name, GENERATED);
    }
    return false;
}

int scan_add(struct scan *scan, const char *path)
{
    return planner_remember(scan->planner, &scan->found->paths, path);
}

int scan_queue(struct scan *scan, struct place place)
{
    if (place.depth > 0 && scan->directory_count++ >= SENSITIVE_MAX_DIRECTORIES) {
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
int scan_add_if_there(struct scan *scan, const char *path)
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
    return scan_add(scan, path);
}

int scan_list(struct scan *scan, const char *path, struct listing *listing)
{
    if (planner_list(scan->planner, path, listing) < 0)
        return -1;
    if (!listing->is_forbidden)
        return 0;
    if (!path_set_has(&scan->planner->write_grants, path))
        return scan_add(scan, path);
    scan->found->unlistable = path;
    scan->found->is_partial = true;
    return 0;
}

static int scan_name(struct scan *scan, const struct place *place, struct name name, bool in_git)
{
    bool in_config = strcmp(path_name(place->path), ".config") == 0;
    bool is_sensitive = is_among(name.name, in_config ? IN_CONFIG : ANYWHERE);
    bool is_entered = S_ISDIR(name.type) && place->depth < SENSITIVE_DEPTH && !in_config &&
                      (name.name[0] != '.' || strcmp(name.name, ".config") == 0) &&
                      !is_among(name.name, GENERATED) &&
                      !(in_git && strcmp(name.name, "objects") == 0);

    if (strcmp(name.name, ".git") == 0)
        return scan_dot_git(scan, place->path);
    if (!is_sensitive && !is_entered)
        return 0;
    const char *path = planner_join(scan->planner, place->path, name.name);
    return is_sensitive ? scan_add(scan, path)
                        : scan_queue(scan, (struct place){path, .depth = place->depth + 1});
}

static int scan_blindly(struct scan *scan, const char *directory)
{
    for (const char *const *name = ANYWHERE; *name; name++)
        if (scan_add_if_there(scan, planner_join(scan->planner, directory, *name)) < 0)
            return -1;
    return scan_dot_git(scan, directory);
}

static int scan_directory(struct scan *scan, const struct place *place)
{
    struct listing listing;

    if (scan_list(scan, place->path, &listing) < 0)
        return -1;
    if (listing.is_forbidden && place->depth == 0)
        return scan_blindly(scan, place->path);
    bool is_git = is_git_directory(&listing);
    if (is_git &&
        scan_queue_git(scan, (struct place){place->path, .kind = PLACE_GIT_DIRECTORY}) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        if (scan_name(scan, place, listing.items[i], is_git) < 0)
            return -1;
    return 0;
}

/* Breadth first, so that a limit cuts off only the deepest. */
int sensitive_find(struct planner *planner, struct sensitive *found)
{
    struct scan scan = {planner, found, .places = NULL};

    *found = (struct sensitive){0};
    for (size_t i = 0; i < planner->write_grants.count; i++)
        if (scan_queue(&scan, (struct place){.path = planner->write_grants.items[i]}) < 0)
            return -1;
    for (size_t i = 0; i < scan.place_count; i++) {
        struct place place = scan.places[i];
        if ((place.kind == PLACE_DIRECTORY ? scan_directory : scan_git_place)(&scan, &place) < 0)
            return -1;
    }
    path_set_sort(&found->paths);
    return 0;
}
