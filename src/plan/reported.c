/* Paths that a command may change, though the host may run or obey them: before, and after. */
#include "plan/protected_search.h"

#include <sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Contents are compared while this lasts, since times are coarse, and a save may change nothing. */
#define MAX_HASHED_BYTES ((size_t)64 << 10)
#define MAX_HASHED_FILES 64

_Static_assert(sizeof((struct snapshot){0}.hash) == SHA256_DIGEST_LENGTH, "it holds a SHA-256");

static int take_snapshot(struct planner *planner, const char *path, size_t room,
                         struct snapshot *snapshot)
{
    SCOPED(arena_release) struct arena arena = {0};
    const struct host *host = planner->host;
    struct resolution found;
    struct span content;
    SHA2_CTX context;

    if (planner_resolve(planner, path, &found) < 0)
        return -1;
    *snapshot = (struct snapshot){path, found.wanted};
    /* What lies outside is not the command's doing, and a planted link must not get it read. */
    if (found.cause || !path_set_find(&planner->writable, found.path))
        return 0;
    snapshot->node = found.node;
    /* A denied file's bytes stay out of this process, which the sandbox is forked from. */
    if (room == 0 || !S_ISREG(found.node.mode) || path_set_find(&planner->denied, found.path) ||
        host->read(host, found.path, room, &arena, &content) != 0)
        return 0;
    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)content.data, content.size);
    SHA256Final(snapshot->hash, &context);
    snapshot->is_hashed = true;
    snapshot->size = content.size;
    return 0;
}

int reported_record(struct planner *planner, const struct strings *paths)
{
    struct watch *watch = &planner->plan->watch;
    size_t room = MAX_HASHED_BYTES;

    for (size_t i = 0; i < paths->count; i++) {
        struct snapshot snapshot;
        if (take_snapshot(planner, paths->items[i], i < MAX_HASHED_FILES ? room : 0, &snapshot) < 0)
            return -1;
        room -= snapshot.size;
        PLANNER_APPEND(planner, watch->snapshots, watch->snapshot_count, snapshot);
    }
    return 0;
}

/* A directory's entries have snapshots of their own. */
static bool is_same(const struct snapshot *then, const struct snapshot *now)
{
    if (strcmp(then->real, now->real) != 0 || then->node.mode != now->node.mode)
        return false;
    if (then->is_hashed)
        return now->is_hashed && memcmp(now->hash, then->hash, sizeof(now->hash)) == 0;
    return S_ISDIR(now->node.mode) ||
           (node_equals(&then->node, &now->node) && then->node.changed == now->node.changed);
}

static int compare_path(const void *path, const void *snapshot)
{
    return path_compare(path, ((const struct snapshot *)snapshot)->path);
}

int reported_compare(struct planner *planner, const struct strings *paths,
                     struct touched_paths *touched)
{
    const struct watch *watch = &planner->plan->watch;

    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (path_set_find(&watch->unprotected, path))
            continue;
        const struct snapshot *then = watch->snapshot_count == 0
                                          ? NULL
                                          : bsearch(path, watch->snapshots, watch->snapshot_count,
                                                    sizeof(*then), compare_path);
        struct snapshot now;
        if (then && take_snapshot(planner, path, then->is_hashed ? then->size + 1 : 0, &now) < 0)
            return -1;
        if (!then || (!is_same(then, &now) && !path_set_find(&watch->unprotected, now.real)))
            planner_remember(planner, then ? &touched->changed : &touched->created, path);
    }
    return 0;
}

/*
 * A command can get any path reported, by naming it in a new repository's configuration or linking
 * to its directory. So only what it could have moved itself is moved for it.
 */
const char *plan_find_movable(struct plan *plan, const struct host *host, const char *path)
{
    struct resolution parent;
    struct error ignored;
    char *directory = arena_copy(&plan->arena, path);

    if (directory)
        path_cut_name(directory);
    if (!directory || resolve(host, &plan->arena, directory, &parent, &ignored) < 0 || parent.cause)
        return NULL;
    const char *real =
        arena_format(&plan->arena, "%s/%s", parent.path[1] ? parent.path : "", path_name(path));
    const struct entry *mount = real ? plan_find_mount(plan, real) : NULL;
    if (!mount || !mount->writable || !path_set_find(&plan->watch.writable, parent.path))
        return NULL;
    for (size_t i = 0; i < plan->entry_count; i++)
        if (entry_is_mount(&plan->entries[i]) && path_within(plan->entries[i].target, real))
            return NULL;
    return real;
}
