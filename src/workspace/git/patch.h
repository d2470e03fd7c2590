/* One file's change in git's patch format. Nothing that it prints can steer a terminal. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

struct git_blob {
    unsigned mode; /* git's: 0100644, 0100755 or 0120000; or 0 if there is no file */
    struct span bytes;
};

/* The two are not of different types. Fails only when memory runs out. */
int git_patch_print(const char *path, struct git_blob old, struct git_blob fresh,
                    FILE *out) MUST_CHECK;

/*
 * Only the hunks of a unified diff (hunks.c). They are always right, and the shortest unless
 * finding those would take too long. Fails only when memory runs out.
 */
int git_patch_print_hunks(struct span old, struct span fresh, FILE *out) MUST_CHECK;
