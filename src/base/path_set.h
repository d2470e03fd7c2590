/* A set of directory trees, given by their clean paths, that answers in logarithmic time. */
#pragma once

#include "base/arena.h"

/* Sorts the paths and drops each that lies within another. Call it before path_set_find. */
void path_set_reduce(struct strings *trees);

/* Only sorts, for path_set_find_innermost. */
void path_set_sort(struct strings *trees);

/* Whether the sorted list has exactly this path. */
bool path_set_has(const struct strings *trees, const char *path);

/* Of the sorted trees that `path` is within, the deepest; or NULL. */
const char *path_set_find_innermost(const struct strings *trees, const char *path);

/* Of the sorted paths, any that lies within `tree`; or NULL. */
const char *path_set_find_within(const struct strings *paths, const char *tree);

/* The tree that `path` is within, or NULL. */
const char *path_set_find(const struct strings *trees, const char *path);
