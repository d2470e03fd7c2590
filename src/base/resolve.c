#include "base/resolve.h"

#include "base/path.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_LINKS 40 /* as in the kernel */

struct walk {
    const struct host *host;
    struct arena *arena;
    struct resolution *result;
    char here[PATH_MAX];
    const char *rest;
    unsigned links;
};

/* The steps of a walk return 0 or an errno. */

static int record_hop(struct walk *walk, const char *target, const struct node *node)
{
    struct hop hop = {arena_copy(walk->arena, walk->here), NULL, *node};

    if (!hop.path || (target && !(hop.target = arena_copy(walk->arena, target))))
        return ENOMEM;
    return ARENA_APPEND(walk->arena, walk->result->hops, walk->result->hop_count, hop) < 0 ? ENOMEM
                                                                                           : 0;
}

static int inspect_here(struct walk *walk)
{
    return walk->host->inspect(walk->host, walk->here, &walk->result->node);
}

static int step_up(struct walk *walk)
{
    int cause = walk->here[1] ? record_hop(walk, NULL, &walk->result->node) : 0;

    path_cut_name(walk->here);
    return cause ? cause : inspect_here(walk);
}

/* Puts the target of the link at `here` in front of what remains to be walked. */
static int expand_link(struct walk *walk, const struct node *link)
{
    char target[PATH_MAX];
    int cause = walk->host->read_link(walk->host, walk->here, target);

    if (!cause)
        cause = ++walk->links > MAX_LINKS ? ELOOP : record_hop(walk, target, link);
    if (cause)
        return cause;
    const char *rest = arena_format(walk->arena, "%s%s", target, walk->rest);
    if (!rest)
        return ENOMEM;
    walk->rest = rest;
    return 0;
}

static int step_down(struct walk *walk, const char *name, size_t length)
{
    size_t end = walk->here[1] ? strlen(walk->here) : 0;
    struct node node;

    if (end + 1 + length >= sizeof(walk->here))
        return ENAMETOOLONG;
    walk->here[end] = '/';
    memcpy(walk->here + end + 1, name, length);
    walk->here[end + 1 + length] = '\0';

    int cause = walk->host->inspect(walk->host, walk->here, &node);
    if (!cause && !S_ISLNK(node.mode)) {
        walk->result->node = node;
        return 0;
    }
    if (!cause)
        cause = expand_link(walk, &node);
    path_cut_name(walk->here);
    if (cause || walk->rest[0] != '/')
        return cause;
    walk->here[1] = '\0';
    return inspect_here(walk);
}

static int step(struct walk *walk, const char *name, size_t length)
{
    if (!S_ISDIR(walk->result->node.mode))
        return ENOTDIR;
    if (length == 1 && name[0] == '.')
        return 0;
    if (length == 2 && name[0] == '.' && name[1] == '.')
        return step_up(walk);
    return step_down(walk, name, length);
}

/* Any other error says nothing about the path, so no caller may take it for an answer. */
static bool describes_path(int cause)
{
    return cause == ENOENT || cause == ENOTDIR || cause == EACCES || cause == EPERM ||
           cause == ELOOP || cause == ENAMETOOLONG || cause == ENOTCONN || cause == ESTALE;
}

int resolve(const struct host *host, struct arena *arena, const char *path,
            struct resolution *result, struct error *err)
{
    struct walk walk = {host, arena, result, "/", path, 0};
    const char *name = path;
    size_t length;

    *result = (struct resolution){0};
    result->cause = inspect_here(&walk);
    while (!result->cause && (name = path_next(&walk.rest, &length)))
        result->cause = step(&walk, name, length);

    result->path = arena_copy(arena, walk.here);
    if (result->cause == ENOMEM || !result->path)
        return fail_memory(err);
    if (result->cause && !describes_path(result->cause))
        return fail(err, E_PATH_INACCESSIBLE, "cannot look up %s: %s", path,
                    strerror(result->cause));
    result->wanted = result->path;
    if (result->cause) {
        char *wanted = arena_format(arena, "%s/%s", walk.here, name);
        if (!wanted)
            return fail_memory(err);
        path_clean(wanted);
        result->wanted = wanted;
    }
    return 0;
}

bool resolution_is_missing(const struct resolution *result)
{
    return result->cause == ENOENT || result->cause == ENOTDIR;
}
