/*
 * Paths as strings; nothing here looks at a file system. A *clean* path is absolute, and has no
 * ".", "..", doubled slash or trailing slash.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the clean `path` is `tree` or lies below it. */
bool path_within(const char *path, const char *tree);

/* Orders clean paths so that each is followed directly by all that lie below it. */
int path_compare(const char *left, const char *right);

/* What follows the last slash. */
const char *path_name(const char *path);

/* Cuts the last component off a clean path. The parent of "/" is "/". */
void path_cut_name(char *path);

/* The clean `path` relative to `tree`, which it is within; "." for `tree` itself. */
const char *path_below(const char *path, const char *tree);

/* Returns the next component and its length, and moves *cursor past it; NULL at the end. */
const char *path_next(const char **cursor, size_t *length);

/* Makes an absolute path clean in place, resolving ".." lexically. */
void path_clean(char *path);

/* For tables that end with NULL: whether one has `name`, and whether `path` is within an item. */
bool names_contain(const char *const *names, const char *name);
bool names_cover(const char *const *trees, const char *path);
