#include "base/path_set.h"

#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>

static int compare_trees(const void *left, const void *right)
{
    return path_compare(*(const char *const *)left, *(const char *const *)right);
}

void path_set_sort(struct strings *trees)
{
    if (trees->count > 0)
        qsort(trees->items, trees->count, sizeof(*trees->items), compare_trees);
}

static const char *search(const struct strings *sorted, const void *key, comparison_fn_t compare)
{
    const char **found =
        sorted->count ? bsearch(key, sorted->items, sorted->count, sizeof(*found), compare) : NULL;

    return found ? *found : NULL;
}

bool path_set_has(const struct strings *trees, const char *path)
{
    return search(trees, &path, compare_trees) != NULL;
}

const char *path_set_find_innermost(const struct strings *trees, const char *path)
{
    char *ancestor = FORMAT(PATH_MAX, "%s", path);
    const char *found = NULL;

    for (; !found && ancestor[1]; path_cut_name(ancestor))
        found = search(trees, &ancestor, compare_trees);
    return found;
}

void path_set_reduce(struct strings *trees)
{
    size_t kept = 0;

    path_set_sort(trees);
    for (size_t i = 0; i < trees->count; i++)
        if (kept == 0 || !path_within(trees->items[i], trees->items[kept - 1]))
            trees->items[kept++] = trees->items[i];
    trees->count = kept;
}

static int compare_to_tree(const void *path, const void *item)
{
    const char *tree = *(const char *const *)item;

    return path_within(path, tree) ? 0 : path_compare(path, tree);
}

const char *path_set_find(const struct strings *trees, const char *path)
{
    return search(trees, path, compare_to_tree);
}

static int compare_to_member(const void *tree, const void *item)
{
    const char *path = *(const char *const *)item;

    return path_within(path, tree) ? 0 : path_compare(tree, path);
}

const char *path_set_find_within(const struct strings *paths, const char *tree)
{
    return search(paths, tree, compare_to_member);
}
