#include "workspace/stage/scan.h"

#include "base/io.h"
#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Opens a directory by its path on the host. For a file, the layer stands for its parent. */
static int open_directory(const struct store *store, size_t tree, const char *path, enum side side)
{
    const struct staged_tree *staged = &store->manifest.trees[tree];
    bool is_top = staged->is_file || strcmp(path, staged->path) == 0;
    OWNED_FD int top =
        side == SIDE_HOST
            ? open_resolved(AT_FDCWD, is_top ? path : staged->path, O_PATH | O_DIRECTORY,
                            RESOLVE_NO_SYMLINKS)
            : file_open(store->dir, store_layer_name("upper", tree).text, O_PATH | O_DIRECTORY);

    if (top < 0 || is_top)
        return fd_take(&top);
    return file_open(top, path_below(path, staged->path), O_PATH | O_DIRECTORY);
}

int item_open_parent(const struct scan *scan, const struct item *item, enum side side)
{
    char *path = FORMAT(PATH_MAX, "%s", item->path);

    if (strcmp(item->name, ".") != 0)
        path_cut_name(path);
    return open_directory(scan->store, item->tree, path, side);
}

static int fail_to_compare(const char *path, struct error *err)
{
    return fail_errno(err, E_PATH_INACCESSIBLE, "cannot compare %s with the stage", path);
}

static int add_item(struct scan *scan, struct item item, struct sides dirs, struct error *err)
{
    struct item *added = arena_alloc(&scan->arena, 1, sizeof(item));

    if (scan->count == SCAN_MAX_PATHS)
        return fail(err, E_STAGE_UNSUPPORTED, "the stage holds more than %d paths", SCAN_MAX_PATHS);
    if (!added || ARENA_APPEND(&scan->arena, scan->items, scan->count, added) < 0)
        return fail_memory(err);
    *added = item;
    return item_compare(added, scan, dirs) < 0 ? fail_to_compare(item.path, err) : 0;
}

static int add_top(struct scan *scan, size_t index, struct error *err)
{
    const struct staged_tree *tree = &scan->store->manifest.trees[index];
    struct item top = {NULL, index, tree->path, tree->is_file ? path_name(tree->path) : "."};
    OWNED_FD int stage = item_open_parent(scan, &top, SIDE_STAGE);

    if (stage < 0)
        return fail_errno(err, E_STAGE_INVALID, "cannot open the stage's layer for %s", top.path);
    OWNED_FD int host = item_open_parent(scan, &top, SIDE_HOST);
    if (host < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return fail_to_compare(top.path, err);
    if (add_item(scan, top, (struct sides){host, stage}, err) < 0)
        return -1;
    if (tree->is_file && S_ISDIR(scan->items[scan->count - 1]->staged.mode))
        return fail(err, E_STAGE_INVALID, "the stage has a directory for the file %s", top.path);
    return 0;
}

static int list(int dir, struct arena *arena, struct strings *names)
{
    OWNED_FD int fd = dir < 0 ? -1 : file_open(dir, ".", O_RDONLY | O_DIRECTORY);

    if (fd < 0)
        return dir < 0 ? 0 : -1;
    return list_directory(fd, arena, names);
}

static int add_named(struct scan *scan, struct item *parent, struct sides dirs, const char *name,
                     struct error *err)
{
    if (strlen(parent->path) + 1 + strlen(name) >= PATH_MAX) {
        scan->overlong = parent->path;
        return 0;
    }
    const char *path = arena_format(&scan->arena, "%s/%s", parent->path, name);
    if (!path)
        return fail_memory(err);
    return add_item(scan, (struct item){parent, parent->tree, path, path_name(path)}, dirs, err);
}

/* The host is listed only where the stage hides it, so the cost follows the changes. */
static int add_children(struct scan *scan, struct item *parent, struct error *err)
{
    SCOPED(arena_release) struct arena arena = {0};
    const struct store *store = scan->store;
    OWNED_FD int host = -1;
    OWNED_FD int stage = -1;
    struct strings names = {0};

    if ((S_ISDIR(parent->host.mode) &&
         (host = open_directory(store, parent->tree, parent->path, SIDE_HOST)) < 0) ||
        (S_ISDIR(parent->staged.mode) &&
         (stage = open_directory(store, parent->tree, parent->path, SIDE_STAGE)) < 0) ||
        list(stage, &arena, &names) < 0 || (parent->hides_host && list(host, &arena, &names) < 0))
        return fail_to_compare(parent->path, err);
    struct sides dirs = {host, stage};
    parent->is_git_directory =
        strcasecmp(path_name(parent->path), ".git") == 0 || sides_make_git_directory(dirs);
    path_set_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], scan->store->temporary_name) != 0 &&
            (i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0) &&
            add_named(scan, parent, dirs, names.items[i], err) < 0)
            return -1;
    return 0;
}

static int compare_items(const void *left, const void *right)
{
    return path_compare((*(struct item *const *)left)->path, (*(struct item *const *)right)->path);
}

static int update_records(struct scan *scan, struct error *err)
{
    struct manifest *manifest = &scan->store->manifest;
    struct record *records = arena_alloc(&scan->arena, scan->count, sizeof(*records));

    if (!records)
        return fail_memory(err);
    manifest->records = records;
    manifest->record_count = 0;
    for (size_t i = 0; i < scan->count; i++)
        if (scan->items[i]->base.path)
            records[manifest->record_count++] = scan->items[i]->base;
    return 0;
}

static int prepare_protections(struct scan *scan, struct error *err)
{
    struct manifest *manifest = &scan->store->manifest;

    path_set_reduce(&manifest->protected);
    path_set_reduce(&manifest->unprotected);
    for (size_t i = 0; i < manifest->protected.count; i++) {
        char *path = arena_copy(&scan->arena, manifest->protected.items[i]);
        if (!path || strings_add(&scan->protected, &scan->arena, path) < 0)
            return fail_memory(err);
        path_fold_case(path);
    }
    path_set_reduce(&scan->protected);
    return 0;
}

int scan_stage(struct scan *scan, struct store *store, struct error *err)
{
    scan->store = store;
    if (prepare_protections(scan, err) < 0)
        return -1;
    for (size_t i = 0; i < store->manifest.tree_count; i++)
        if (add_top(scan, i, err) < 0)
            return -1;
    /* The list is its own queue, so no depth costs stack or descriptors. */
    for (size_t i = 0; i < scan->count; i++) {
        struct item *item = scan->items[i];
        if ((S_ISDIR(item->staged.mode) || (item->parent && S_ISDIR(item->host.mode))) &&
            add_children(scan, item, err) < 0)
            return -1;
    }
    if (scan->count > 0)
        qsort(scan->items, scan->count, sizeof(struct item *), compare_items);
    return update_records(scan, err);
}

void scan_release(struct scan *scan)
{
    arena_release(&scan->arena);
}

int scan_check_complete(const struct scan *scan, struct error *err)
{
    if (!scan->overlong)
        return 0;
    error_set(err, E_STAGE_UNSUPPORTED,
              "the stage holds a path of more than %d bytes, in %.200s...", PATH_MAX - 1,
              scan->overlong);
    return fail_hint(err, "remove it in another run with this stage, or discard the stage");
}

enum change_kind item_kind(const struct item *item)
{
    if (!item->staged.mode)
        return CHANGE_DELETED;
    return item->host.mode ? CHANGE_MODIFIED : CHANGE_ADDED;
}
