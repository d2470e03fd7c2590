/* Reading the host's directories and small files for the planner. */
#include "plan/glob.h"

#include <errno.h>
#include <string.h>

#define MAX_TEXT_FILE ((size_t)4 << 20)

const char *planner_join(struct planner *planner, const char *directory, const char *name)
{
    if (!directory || !name)
        return NULL;
    bool is_bare = name[0] == '/' || strcmp(directory, "/") == 0;
    return arena_format(planner->arena, "%s%s%s", is_bare ? "" : directory,
                        name[0] == '/' ? "" : "/", name);
}

const char *planner_parent(struct planner *planner, const char *path)
{
    char *parent = arena_copy(planner->arena, path);

    if (parent)
        path_cut_name(parent);
    return parent;
}

static bool means_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == ELOOP || cause == ENAMETOOLONG ||
           cause == ENOTCONN || cause == ESTALE;
}

struct collector {
    struct arena *arena;
    struct listing *listing;
};

static int collect(void *context, const char *name, mode_t type)
{
    const struct collector *collector = context;
    struct listing *listing = collector->listing;
    struct name item = {arena_copy(collector->arena, name), type};

    return !item.name || ARENA_APPEND(collector->arena, listing->items, listing->count, item) < 0
               ? ENOMEM
               : 0;
}

int planner_list(struct planner *planner, const char *path, struct listing *listing)
{
    *listing = (struct listing){0};
    if (!path)
        return fail_memory(planner->err);
    errno = planner->host->list(planner->host, path, collect,
                                &(struct collector){planner->arena, listing});
    listing->is_forbidden = errno == EACCES;
    if (errno && errno != EACCES && !means_absent(errno))
        return fail_errno(planner->err, E_PATH_INACCESSIBLE, "cannot list %s", path);
    return 0;
}

int planner_read(struct planner *planner, const char *path, const char **text)
{
    struct span bytes = {0};

    *text = NULL;
    if (!path)
        return fail_memory(planner->err);
    errno = planner->host->read(planner->host, path, MAX_TEXT_FILE, planner->arena, &bytes);
    *text = bytes.data;
    if (errno && errno != EACCES && errno != EINVAL && !means_absent(errno))
        return fail_errno(planner->err, E_PATH_INACCESSIBLE, "cannot read %s", path);
    return 0;
}

/* The part before the first pattern is an ordinary path, as is whatever it is relative to. */
static int expand(struct planner *planner, const struct policy_path *path, struct strings *matches)
{
    const char *special = strpbrk(path->text, "*?[");
    const char *slash = memrchr(path->text, '/', (size_t)(special - path->text));
    const char *pattern = slash ? slash + 1 : path->text;
    const char *start =
        slash ? arena_format(planner->arena, "%.*s", (int)(pattern - path->text), path->text) : ".";
    struct resolution base;
    const char *named;

    if (!start)
        return fail_memory(planner->err);
    if (planner_find(planner, &(struct policy_path){start, path->base}, &named, &base) < 0 ||
        planner_pin_links(planner, &base) < 0)
        return -1;
    return glob_expand(planner, base.wanted, pattern, matches);
}

/* A pattern also stands for itself: a file named like it must neither be missed nor turn it off. */
static int each_match(struct planner *planner, const struct policy_path *path,
                      match_handler *handle)
{
    struct strings matches = {0};
    struct resolution found;
    const char *named;

    if (is_pattern(path->text) && expand(planner, path, &matches) < 0)
        return -1;
    for (size_t i = 0; i < matches.count; i++) {
        if (planner_resolve(planner, matches.items[i], &found) < 0)
            return -1;
        /* A link that a pattern happens to match may lead nowhere, or to /dev/null. */
        bool is_void = (found.cause && found.cause != EACCES) ||
                       (found.hop_count > 0 && is_system_directory(found.path) &&
                        is_replaced_inside(found.path));
        if (!is_void && handle(planner, matches.items[i], &found) < 0)
            return -1;
    }
    if (planner_find(planner, path, &named, &found) < 0)
        return -1;
    return matches.count > 0 && resolution_is_missing(&found) ? 0 : handle(planner, named, &found);
}

int planner_each_match(struct planner *planner, const struct policy_paths *paths,
                       match_handler *handle)
{
    for (size_t i = 0; i < paths->count; i++)
        if (each_match(planner, &paths->items[i], handle) < 0)
            return -1;
    return 0;
}
