/* One file's change in git's patch format. Nothing that it prints can steer a terminal. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

struct version {
    unsigned mode; /* git's: 0100644, 0100755 or 0120000; or 0 if there is no file */
    struct span bytes;
};

/* The two are not of different types. Fails only when memory runs out. */
int gitpatch_print(const char *path, struct version old, struct version fresh,
                   FILE *out) MUST_CHECK;
