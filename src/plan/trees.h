/* A set of directory trees, given by their clean paths, that answers in logarithmic time. */
#pragma once

#include "base/arena.h"

/* Sorts the paths and drops each that lies within another. Call it before trees_find. */
void trees_settle(struct strings *trees);

/* Only sorts, for trees_find_innermost. */
void trees_sort(struct strings *trees);

/* Whether the sorted list has exactly this path. */
bool trees_have(const struct strings *trees, const char *path);

/* Of the sorted trees that `path` is within, the deepest; or NULL. */
const char *trees_find_innermost(const struct strings *trees, const char *path);

/* Of the sorted paths, any that lies within `tree`; or NULL. */
const char *trees_find_within(const struct strings *paths, const char *tree);

/* The tree that `path` is within, or NULL. */
const char *trees_find(const struct strings *trees, const char *path);
