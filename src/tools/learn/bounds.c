/* What is never proposed, whatever the command did. */
#include "tools/learn/learner.h"

#include "base/path.h"
#include "base/text.h"
#include "plan/planner.h"
#include "plan/secrets.h"
#include "plan/system_paths.h"
#include "workspace/git/directory.h"
#include "workspace/protected_names.h"

#include <string.h>
#include <sys/stat.h>

static const char *const SHARED_IN_HOME[] = {".cache", ".config", ".local", ".local/share",
                                             ".local/state"};
/* A login puts these on PATH once they exist. */
static const char *const PROGRAMS_IN_HOME[] = {"bin", ".local/bin"};
static const char *const SYSTEM_STATE[] = {"/var/cache", "/var/lib", "/var/log", "/var/spool"};

/* Where the path leads, and where its last name lies if that is a link. */
static int keep_places(struct learner *learner, struct strings *list, const char *path)
{
    struct resolution found;
    struct resolution parent;
    const char *name = path_name(path);
    const char *directory = arena_format(learner->arena, "%.*s", (int)(name - path), path);

    if (!directory)
        return fail_memory(learner->err);
    if (resolve(learner->host, learner->arena, path, &found, learner->err) < 0 ||
        resolve(learner->host, learner->arena, directory, &parent, learner->err) < 0)
        return -1;
    char *place = arena_format(learner->arena, "%s/%s", parent.wanted, name);
    if (!place)
        return fail_memory(learner->err);
    path_clean(place);
    return learner_keep(learner, list, found.wanted) < 0 ? -1 : learner_keep(learner, list, place);
}

static int find_homes(struct learner *learner)
{
    const char *homes[] = {host_variable(learner->host, "HOME"), learner->host->account_home};

    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        struct resolution found;
        if (!homes[i] || homes[i][0] != '/')
            continue;
        if (resolve(learner->host, learner->arena, homes[i], &found, learner->err) < 0)
            return -1;
        if (!is_shared_directory(found.wanted) &&
            learner_keep(learner, &learner->homes, found.wanted) < 0)
            return -1;
    }
    return 0;
}

/* Those that do not exist count too: the policy outlives today's state of this host. */
static int find_secrets(struct learner *learner)
{
    const struct plan *wide = learner->wide;
    struct strings named = {0};

    if (secrets_list(learner->host, learner->arena, &named) < 0)
        return fail_memory(learner->err);
    for (size_t i = 0; i < named.count; i++)
        if (keep_places(learner, &learner->secrets, named.items[i]) < 0)
            return -1;
    for (const struct entry *entry = wide->entries; entry < wide->entries + wide->entry_count;
         entry++)
        if (entry->kind == ENTRY_MASK && !strings_contain(&wide->denies, entry->path) &&
            learner_keep(learner, &learner->secrets, entry->path) < 0)
            return -1;
    return 0;
}

static int find_search_path(struct learner *learner)
{
    const char *value = host_variable(learner->host, "PATH");
    char *rest = arena_copy(learner->arena, value ? value : "");

    if (!rest)
        return fail_memory(learner->err);
    for (const char *named; (named = strsep(&rest, ":"));)
        if (named[0] == '/' && keep_places(learner, &learner->search_path, named) < 0)
            return -1;
    for (size_t i = 0; i < learner->homes.count; i++)
        for (size_t j = 0; j < COUNT_OF(PROGRAMS_IN_HOME); j++) {
            const char *named =
                arena_format(learner->arena, "%s/%s", learner->homes.items[i], PROGRAMS_IN_HOME[j]);
            if (!named)
                return fail_memory(learner->err);
            if (keep_places(learner, &learner->search_path, named) < 0)
                return -1;
        }
    return 0;
}

int learn_bounds(struct learner *learner)
{
    if (find_homes(learner) < 0 || find_secrets(learner) < 0)
        return -1;
    return find_search_path(learner);
}

/* The part of `path` below what is by its place somebody's home: "" for the home itself; or NULL.
 */
static const char *below_any_home(const char *path)
{
    static const char *const SHELVES[] = {"/home/", "/var/home/"};

    if (path_within(path, "/root"))
        return path + strlen("/root");
    for (size_t i = 0; i < COUNT_OF(SHELVES); i++)
        if (text_starts_with(path, SHELVES[i]))
            return strchrnul(path + strlen(SHELVES[i]), '/');
    return NULL;
}

/* Other users keep their secrets where the caller does. */
static bool meets_secret(const struct learner *learner, const char *path,
                         bool (*meets)(const char *path, const char *secret))
{
    const char *in_home = below_any_home(path);

    for (size_t i = 0; i < learner->secrets.count; i++) {
        const char *secret = learner->secrets.items[i];
        const char *usual = in_home && *in_home ? learner_below_home(learner, secret) : NULL;
        if (meets(path, secret) || (usual && meets(in_home + 1, usual)))
            return true;
    }
    return false;
}

static bool holds(const char *tree, const char *path)
{
    return path_within(path, tree);
}

const char *bounds_why_secret(const struct learner *learner, const char *path)
{
    if (meets_secret(learner, path, path_within))
        return "a secret location";
    for (size_t i = 0; i < learner->wide->denies.count; i++)
        if (path_within(path, learner->wide->denies.items[i]))
            return "the policy denies it";
    return NULL;
}

static bool holds_any(const char *path, const struct strings *others)
{
    for (size_t i = 0; i < others->count; i++)
        if (path_within(others->items[i], path))
            return true;
    return false;
}

static bool is_shared(const struct learner *learner, const char *path)
{
    const char *in_home = learner_below_home(learner, path);

    for (size_t i = 0; in_home && i < COUNT_OF(SHARED_IN_HOME); i++)
        if (strcmp(in_home, SHARED_IN_HOME[i]) == 0)
            return true;
    return is_shared_directory(path);
}

const char *bounds_why_not_read(const struct learner *learner, const char *path)
{
    const char *why_not = bounds_why_secret(learner, path);
    const char *in_home = below_any_home(path);

    if (strcmp(path, "/") == 0)
        return "the whole file system";
    if (why_not)
        return why_not;
    if (strings_contain(&learner->homes, path) || (in_home && !*in_home))
        return "a home directory";
    if (holds_any(path, &learner->homes))
        return "it holds the home directory";
    if (meets_secret(learner, path, holds))
        return "it holds a secret location";
    return is_shared(learner, path) ? "many programs share it" : NULL;
}

/* From each directory above it, since one named like "build" would exempt all that lies below. */
static bool is_sensitive(const struct learner *learner, const char *path)
{
    char above[PATH_MAX] = "";
    struct directory directory = {learner->host, above};
    struct node node;
    bool is_directory = learner->host->inspect(learner->host, path, &node) || S_ISDIR(node.mode);

    text_append(above, sizeof(above), "%s", path);
    while (above[1]) {
        path_cut_name(above);
        if (path_has_protected_name(path, above, is_directory) ||
            (names_cover(PROTECTED_IN_GIT, path_below(path, above)) &&
             git_directory_match(directory_has, &directory) != GIT_DIRECTORY_NO))
            return true;
    }
    return false;
}

const char *bounds_why_not_write(const struct learner *learner, const char *path)
{
    const char *why_not = bounds_why_not_read(learner, path);
    bool in_home = learner_below_home(learner, path);
    bool is_system = is_system_directory(path);

    for (size_t i = 0; i < COUNT_OF(SYSTEM_STATE); i++)
        is_system |= path_within(path, SYSTEM_STATE[i]);
    if (why_not)
        return why_not;
    if (is_system && !in_home)
        return "a system directory";
    if (path_within(learner->base->workspace, path))
        return "it holds the workspace and all beside it";
    bool is_obeyed = is_sensitive(learner, path) || holds_any(path, &learner->search_path);
    for (size_t i = 0; i < learner->search_path.count; i++)
        is_obeyed |= path_within(path, learner->search_path.items[i]);
    return is_obeyed ? "the host may run or obey it" : NULL;
}
