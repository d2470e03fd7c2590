/* Which changes an apply makes, and which it holds back. */
#include "workspace/stage/apply.h"

#include "base/io.h"
#include "base/path_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* After so many moves, each onto the source of the last, the rest are not followed one by one. */
#define MAX_CHAINED_MOVES 8

bool item_makes_directory(const struct item *item)
{
    return item && item->is_change && S_ISDIR(item->staged.mode) && !S_ISDIR(item->host.mode);
}

/* A forced file needs its directory back. What the host has put in its place is a conflict. */
static void bring_back(struct item *directory)
{
    if (!directory || !directory->is_stale || S_ISDIR(directory->host.mode))
        return;
    directory->is_change = true;
    directory->is_conflict = directory->host.mode != 0;
}

static void choose_paths(struct scan *scan, const struct choice *choice)
{
    for (size_t i = scan->count; i-- > 0;) {
        struct item *item = scan->items[i];
        struct item *parent = item->parent;
        bool is_named = choice->paths.count == 0 || path_set_find(&choice->paths, item->path);
        item->is_excluded |= path_set_find(&choice->excluded, item->path) != NULL;
        item->is_chosen = (item->is_chosen || is_named) && !item->is_excluded;
        if (choice->forces && item->is_chosen && item->is_change) {
            item->is_conflict &= !is_named && item->host.mode;
            bring_back(parent);
        }
        if (item->is_chosen && item->is_change && item_makes_directory(parent))
            parent->is_chosen = true;
        if (item->is_excluded && parent && !S_ISDIR(parent->staged.mode))
            parent->is_excluded = true;
    }
}

static void hold(struct item *item)
{
    item->is_held |= item->is_chosen && item->is_change;
    item->is_chosen = false;
}

/* A directory cannot go while something stays in it. */
static void hold_parents(struct scan *scan)
{
    for (size_t i = scan->count; i-- > 0;) {
        const struct item *item = scan->items[i];
        struct item *parent = item->parent;
        if (!item->is_held || !parent || S_ISDIR(parent->staged.mode))
            continue;
        parent->is_moved |= item->is_moved && parent->is_chosen;
        hold(parent);
    }
}

/* What goes into a directory needs that directory. */
static void hold_children(struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++) {
        struct item *item = scan->items[i];
        if (!item_makes_directory(item->parent) || !item->parent->is_held)
            continue;
        item->is_moved |= item->parent->is_moved && item->is_chosen;
        hold(item);
    }
}

/* A staged file that is not applied, and that a discard would therefore destroy. */
struct leftover {
    uint64_t size;
    struct digest content;
    bool was_copied_up;
    bool
        needs_source; /* it was a file of the host's under another name, which is yet to be found */
};

struct leftovers {
    struct arena arena;
    struct leftover *items; /* by size */
    size_t count;
};

static void leftovers_release(struct leftovers *leftovers)
{
    arena_release(&leftovers->arena);
}

static int compare_sizes(const void *left, const void *right)
{
    uint64_t a = ((const struct leftover *)left)->size;
    uint64_t b = ((const struct leftover *)right)->size;

    return (a > b) - (a < b);
}

static struct digest digest_of(const struct scan *scan, const struct item *item, enum side side)
{
    OWNED_FD int dir = item_open_parent(scan, item, side);

    return file_digest(dir, item->name, side == SIDE_HOST ? &item->host : &item->staged);
}

static bool has_content(const struct file_state *state)
{
    return S_ISREG(state->mode) || S_ISLNK(state->mode);
}

static int list_leftovers(const struct scan *scan, struct leftovers *leftovers)
{
    for (size_t i = 0; i < scan->count; i++) {
        const struct item *item = scan->items[i];
        if (!item->is_change || item->is_chosen || !has_content(&item->staged) ||
            item->staged.size == 0 || !(item->is_held || item->is_protected || item->is_excluded))
            continue;
        OWNED_FD int dir = item_open_parent(scan, item, SIDE_STAGE);
        bool was_copied_up = item_was_copied_up(item, dir) != 0;
        struct leftover leftover = {item->staged.size, file_digest(dir, item->name, &item->staged),
                                    was_copied_up, was_copied_up && item->was_absent};
        if (ARENA_APPEND(&leftovers->arena, leftovers->items, leftovers->count, leftover) < 0)
            return -1;
    }
    if (leftovers->count > 0)
        qsort(leftovers->items, leftovers->count, sizeof(struct leftover), compare_sizes);
    return 0;
}

/*
 * Whether a leftover has the host's content of this item; without a digest, the size decides. A
 * file that was copied and then edited is not taken for one that was moved and then made anew.
 */
static bool is_source(const struct scan *scan, const struct item *item, struct leftovers *leftovers)
{
    const struct leftover key = {item->host.size};
    const struct leftover *end = leftovers->items + leftovers->count;
    struct leftover *next =
        bsearch(&key, leftovers->items, leftovers->count, sizeof(key), compare_sizes);
    bool is_found = false;

    if (!next)
        return false;
    while (next > leftovers->items && next[-1].size == key.size)
        next--;
    struct digest content = digest_of(scan, item, SIDE_HOST);
    for (; next < end && next->size == key.size; next++) {
        if ((S_ISREG(item->staged.mode) && !next->was_copied_up) ||
            (digest_is_known(content) && memcmp(&content, &next->content, sizeof(content)) != 0))
            continue;
        next->needs_source = false;
        is_found = true;
    }
    return is_found;
}

static bool is_edited_in_place(const struct scan *scan, const struct item *item)
{
    OWNED_FD int dir = S_ISREG(item->staged.mode) ? item_open_parent(scan, item, SIDE_STAGE) : -1;

    return dir >= 0 && item_was_copied_up(item, dir) > 0;
}

static bool hold_as_moved(struct item *item)
{
    if (!item->is_chosen || !item->is_change)
        return false;
    item->is_moved = true;
    hold(item);
    return true;
}

/*
 * To a layer, a move is a deletion and a new file, and applying only the deletion would leave the
 * only copy in the stage. Returns 1 if it held anything more.
 */
static int hold_sources_of_moves(struct scan *scan)
{
    SCOPED(leftovers_release) struct leftovers leftovers = {0};
    bool needs_source = false;
    bool has_held = false;

    if (list_leftovers(scan, &leftovers) < 0)
        return -1;
    for (size_t i = 0; i < scan->count && leftovers.count > 0; i++) {
        struct item *item = scan->items[i];
        if (item->is_change && has_content(&item->host) && is_source(scan, item, &leftovers))
            has_held |= hold_as_moved(item);
    }
    for (size_t i = 0; i < leftovers.count; i++)
        needs_source |= leftovers.items[i].needs_source;
    /* One was moved and then edited. The layer does not say from where. */
    for (size_t i = 0; i < scan->count && needs_source; i++) {
        struct item *item = scan->items[i];
        if (item->is_chosen && S_ISREG(item->host.mode) && !is_edited_in_place(scan, item))
            has_held |= hold_as_moved(item);
    }
    return has_held;
}

static int hold_all_replacements(struct scan *scan)
{
    bool has_held = false;

    for (size_t i = 0; i < scan->count; i++)
        if (has_content(&scan->items[i]->host))
            has_held |= hold_as_moved(scan->items[i]);
    return has_held;
}

int apply_choose(struct scan *scan, const struct choice *choice, struct error *err)
{
    int more = 1;

    choose_paths(scan, choice);
    for (size_t i = 0; i < scan->count; i++)
        if (scan->items[i]->is_protected && !choice->allows_protected)
            hold(scan->items[i]);
    /* A file that is held may have been moved into place itself. */
    for (int round = 0; more > 0; round++) {
        hold_children(scan);
        hold_parents(scan);
        more =
            round < MAX_CHAINED_MOVES ? hold_sources_of_moves(scan) : hold_all_replacements(scan);
    }
    return more < 0 ? fail_memory(err) : 0;
}
