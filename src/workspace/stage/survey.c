#include "workspace/stage/survey.h"

#include "base/io.h"
#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "workspace/stage/files.h"
#include "workspace/stage/judge.h"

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

    if (side == SIDE_HOST && (staged->is_file || strcmp(path, staged->path) == 0))
        return open_resolved(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    OWNED_FD int top =
        side == SIDE_HOST
            ? open_resolved(AT_FDCWD, staged->path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS)
            : file_open(store->dir, store_layer("upper", tree).text, O_PATH | O_DIRECTORY);
    if (top < 0 || staged->is_file)
        return fd_take(&top);
    return file_open(top, path_below(path, staged->path), O_PATH | O_DIRECTORY);
}

int survey_open_parent(const struct survey *survey, const struct item *item, enum side side,
                       const char **name)
{
    bool is_top = !item->parent && !survey->store->manifest.trees[item->tree].is_file;
    char path[PATH_MAX] = "";

    text_append(path, sizeof(path), "%s", item->path);
    if (!is_top)
        path_cut_name(path);
    *name = is_top ? "." : path_name(item->path);
    return open_directory(survey->store, item->tree, path, side);
}

static struct item *add_item(struct survey *survey, struct item item, struct error *err)
{
    struct item *added = arena_alloc(&survey->arena, 1, sizeof(item));
    struct item **items =
        arena_extend(&survey->arena, survey->items, survey->count, sizeof(struct item *));

    if (survey->count == SURVEY_MAX_PATHS) {
        error_set(err, E_STAGE_UNSUPPORTED, "the stage holds more than %d paths", SURVEY_MAX_PATHS);
        return NULL;
    }
    if (!added || !items || !item.path) {
        (void)fail_memory(err);
        return NULL;
    }
    *added = item;
    items[survey->count++] = added;
    survey->items = items;
    return added;
}

static int fail_to_compare(const char *path, struct error *err)
{
    return fail_errno(err, E_PATH_INACCESSIBLE, "cannot compare %s with the stage", path);
}

static int add_top(struct survey *survey, size_t tree, struct error *err)
{
    const struct manifest *manifest = &survey->store->manifest;
    struct item *item =
        add_item(survey, (struct item){.tree = tree, .path = manifest->trees[tree].path}, err);
    const char *name;

    if (!item)
        return -1;
    OWNED_FD int stage = survey_open_parent(survey, item, SIDE_STAGE, &name);
    if (stage < 0)
        return fail_errno(err, E_STAGE_INVALID, "cannot open the stage's layer for %s", item->path);
    OWNED_FD int host = survey_open_parent(survey, item, SIDE_HOST, &name);
    if ((host < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) ||
        judge_item(item, survey, (struct sides){host, stage}, name) < 0)
        return fail_to_compare(item->path, err);
    if (manifest->trees[tree].is_file && S_ISDIR(item->staged.mode))
        return fail(err, E_STAGE_INVALID, "the stage has a directory for the file %s", item->path);
    return 0;
}

static int list(int dir, struct arena *arena, struct strings *names)
{
    OWNED_FD int fd = dir < 0 ? -1 : file_open(dir, ".", O_RDONLY | O_DIRECTORY);

    if (fd < 0)
        return dir < 0 ? 0 : -1;
    return list_directory(fd, arena, names);
}

static int add_named(struct survey *survey, struct item *parent, struct sides dirs,
                     const char *name, struct error *err)
{
    if (strlen(parent->path) + 1 + strlen(name) >= PATH_MAX) {
        survey->overlong = parent->path;
        return 0;
    }
    const char *path = arena_format(&survey->arena, "%s/%s", parent->path, name);
    struct item *item = add_item(survey, (struct item){parent, parent->tree, path}, err);
    if (!item)
        return -1;
    return judge_item(item, survey, dirs, name) < 0 ? fail_to_compare(path, err) : 0;
}

/* The host is listed only where the stage hides it, so the cost follows the changes. */
static int add_children(struct survey *survey, struct item *parent, struct error *err)
{
    SCOPED(arena_release) struct arena arena = {0};
    const struct store *store = survey->store;
    struct store_name spare = store_spare_name(store);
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
        strcasecmp(path_name(parent->path), ".git") == 0 || judge_is_git_directory(dirs);
    path_set_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], spare.text) != 0 &&
            (i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0) &&
            add_named(survey, parent, dirs, names.items[i], err) < 0)
            return -1;
    return 0;
}

static int compare_items(const void *left, const void *right)
{
    return path_compare((*(struct item *const *)left)->path, (*(struct item *const *)right)->path);
}

static int renew_records(struct survey *survey, struct error *err)
{
    struct manifest *manifest = &survey->store->manifest;
    struct record *records = arena_alloc(&survey->arena, survey->count, sizeof(*records));

    if (!records)
        return fail_memory(err);
    manifest->records = records;
    manifest->record_count = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (survey->items[i]->base.path)
            records[manifest->record_count++] = survey->items[i]->base;
    return 0;
}

static int settle_protections(struct survey *survey, struct error *err)
{
    struct manifest *manifest = &survey->store->manifest;

    path_set_reduce(&manifest->protected);
    path_set_reduce(&manifest->unprotected);
    for (size_t i = 0; i < manifest->protected.count; i++) {
        char *path = arena_copy(&survey->arena, manifest->protected.items[i]);
        if (!path || strings_add(&survey->protected, &survey->arena, path) < 0)
            return fail_memory(err);
        judge_fold_case(path);
    }
    path_set_reduce(&survey->protected);
    return 0;
}

int survey_take(struct survey *survey, struct store *store, struct error *err)
{
    survey->store = store;
    if (settle_protections(survey, err) < 0)
        return -1;
    for (size_t i = 0; i < store->manifest.tree_count; i++)
        if (add_top(survey, i, err) < 0)
            return -1;
    /* The list is its own queue, so no depth costs stack or descriptors. */
    for (size_t i = 0; i < survey->count; i++) {
        struct item *item = survey->items[i];
        if ((S_ISDIR(item->staged.mode) || (item->parent && S_ISDIR(item->host.mode))) &&
            add_children(survey, item, err) < 0)
            return -1;
    }
    if (survey->count > 0)
        qsort(survey->items, survey->count, sizeof(struct item *), compare_items);
    return renew_records(survey, err);
}

void survey_release(struct survey *survey)
{
    arena_release(&survey->arena);
}

int survey_check_whole(const struct survey *survey, struct error *err)
{
    if (!survey->overlong)
        return 0;
    error_set(err, E_STAGE_UNSUPPORTED,
              "the stage holds a path of more than %d bytes, in %.200s...", PATH_MAX - 1,
              survey->overlong);
    return fail_hint(err, "remove it in another run with this stage, or discard the stage");
}

enum change_kind item_kind(const struct item *item)
{
    if (!item->staged.mode)
        return CHANGE_DELETED;
    return item->host.mode ? CHANGE_MODIFIED : CHANGE_ADDED;
}
