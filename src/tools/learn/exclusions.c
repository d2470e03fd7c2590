/* What is never proposed, whatever the command did. */
#include "tools/learn/learner.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "plan/planner.h"
#include "plan/secrets.h"
#include "plan/system_paths.h"
#include "workspace/git/directory.h"
#include "workspace/protected_names.h"

#include <string.h>
#include <sys/stat.h>

static const char *const SHARED_IN_HOME[] = {".cache",       ".config",      ".local",
                                             ".local/share", ".local/state", NULL};
/* A login puts these on PATH once they exist. */
static const char *const PROGRAMS_IN_HOME[] = {"bin", ".local/bin"};
static const char *const SYSTEM_STATE[] = {"/var/cache", "/var/lib", "/var/log", "/var/spool",
                                           NULL};

/* Where the path leads, and where its last name lies if that is a link. */
static int add_locations(struct learner *learner, struct strings *list, const char *path)
{
    struct resolution found;
    struct resolution parent;
    const char *directory =
        path ? arena_format(learner->arena, "%.*s", (int)(path_name(path) - path), path) : NULL;

    if (!directory)
        return fail_memory(learner->err);
    if (resolve(learner->host, learner->arena, path, &found, learner->err) < 0 ||
        resolve(learner->host, learner->arena, directory, &parent, learner->err) < 0)
        return -1;
    char *place = arena_format(learner->arena, "%s/%s", parent.wanted, path_name(path));
    if (place)
        path_clean(place);
    return learner_add(learner, list, found.wanted) < 0 ? -1 : learner_add(learner, list, place);
}

int learn_homes(struct learner *learner)
{
    const char *homes[] = {host_variable(learner->host, "HOME"), learner->host->account_home};

    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        struct resolution found;
        if (!homes[i] || homes[i][0] != '/')
            continue;
        if (resolve(learner->host, learner->arena, homes[i], &found, learner->err) < 0)
            return -1;
        if (!is_shared_directory(found.wanted) &&
            learner_add(learner, &learner->homes, found.wanted) < 0)
            return -1;
    }
    return 0;
}

/* Those that do not exist count too: the policy outlives today's state of this host. */
int learn_secrets(struct learner *learner)
{
    const struct plan *wide = learner->wide;
    struct strings named = {0};

    if (secrets_list(learner->host, learner->arena, &named) < 0)
        return fail_memory(learner->err);
    for (size_t i = 0; i < named.count; i++)
        if (add_locations(learner, &learner->secrets, named.items[i]) < 0)
            return -1;
    for (const struct entry *entry = wide->entries; entry < wide->entries + wide->entry_count;
         entry++)
        if (entry->kind == ENTRY_MASK && !strings_contain(&wide->denies, entry->target) &&
            learner_add(learner, &learner->secrets, entry->target) < 0)
            return -1;
    return 0;
}

int learn_search_path(struct learner *learner)
{
    const char *value = host_variable(learner->host, "PATH");
    char *rest = arena_copy(learner->arena, value ? value : "");

    if (!rest)
        return fail_memory(learner->err);
    for (const char *named; (named = strsep(&rest, ":"));)
        if (named[0] == '/' && add_locations(learner, &learner->search_path, named) < 0)
            return -1;
    for (size_t i = 0; i < learner->homes.count; i++)
        for (size_t j = 0; j < COUNT_OF(PROGRAMS_IN_HOME); j++)
            if (add_locations(learner, &learner->search_path,
                              arena_format(learner->arena, "%s/%s", learner->homes.items[i],
                                           PROGRAMS_IN_HOME[j])) < 0)
                return -1;
    path_set_reduce(&learner->search_path);
    return 0;
}

/* The part of `path` below anybody's home, going by its place: "" for the home itself; or NULL. */
static const char *below_any_home(const char *path)
{
    static const char *const PARENTS[] = {"/home/", "/var/home/"};

    if (path_within(path, "/root"))
        return path + strlen("/root");
    for (size_t i = 0; i < COUNT_OF(PARENTS); i++)
        if (text_starts_with(path, PARENTS[i]))
            return strchrnul(path + strlen(PARENTS[i]), '/');
    return NULL;
}

/* Other users keep their secrets where the caller does. */
static bool matches_secret(const struct learner *learner, const char *path,
                           bool (*matches)(const char *path, const char *secret))
{
    const char *in_home = below_any_home(path);

    for (size_t i = 0; i < learner->secrets.count; i++) {
        const char *secret = learner->secrets.items[i];
        const char *usual = in_home && *in_home ? learner_below_home(learner, secret) : NULL;
        if (matches(path, secret) || (usual && matches(in_home + 1, usual)))
            return true;
    }
    return false;
}

static bool holds(const char *tree, const char *path)
{
    return path_within(path, tree);
}

const char *learner_why_secret(const struct learner *learner, const char *path)
{
    if (matches_secret(learner, path, path_within))
        return "a secret location";
    for (size_t i = 0; i < learner->wide->denies.count; i++)
        if (path_within(path, learner->wide->denies.items[i]) &&
            (!path_set_has(&learner->wide->masked, learner->wide->denies.items[i]) ||
             plan_is_denied(learner->wide, path)))
            return "the policy denies it";
    return NULL;
}

const char *learner_why_not_read(const struct learner *learner, const char *path)
{
    const char *why_not = learner_why_secret(learner, path);
    const char *in_home = below_any_home(path);

    if (strcmp(path, "/") == 0)
        return "the whole file system";
    if (why_not)
        return why_not;
    if (strings_contain(&learner->homes, path) || (in_home && !*in_home))
        return "a home directory";
    if (paths_find_within(&learner->homes, path))
        return "it holds the home directory";
    if (matches_secret(learner, path, holds))
        return "it holds a secret location";
    const char *in_own_home = learner_below_home(learner, path);
    if (is_shared_directory(path) || (in_own_home && names_contain(SHARED_IN_HOME, in_own_home)))
        return "many programs share it";
    return NULL;
}

/* From each directory above it, since one named like "build" would exempt all that lies below. */
static bool has_protected_name(const struct learner *learner, const char *path)
{
    char *above = FORMAT(PATH_MAX, "%s", path);
    struct directory directory = {learner->host, above};
    struct node node;
    bool is_directory = learner->host->inspect(learner->host, path, &node) || S_ISDIR(node.mode);

    while (above[1]) {
        path_cut_name(above);
        if (path_has_protected_name(path, above, is_directory) ||
            (names_cover(PROTECTED_IN_GIT, path_below(path, above)) &&
             git_directory_match(directory_has, &directory) != GIT_DIRECTORY_NO))
            return true;
    }
    return false;
}

const char *learner_why_not_write(const struct learner *learner, const char *path)
{
    const char *why_not = learner_why_not_read(learner, path);

    if (why_not)
        return why_not;
    if ((is_system_directory(path) || names_cover(SYSTEM_STATE, path)) &&
        !learner_below_home(learner, path))
        return "a system directory";
    if (path_within(learner->base->workspace, path))
        return "it holds the workspace and all beside it";
    if (has_protected_name(learner, path) || path_set_find(&learner->search_path, path) ||
        path_set_find_within(&learner->search_path, path))
        return "the host may run or obey it";
    return NULL;
}
