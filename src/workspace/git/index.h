/* Finding the submodules in git's index (gitformat-index(5)), versions 2 to 4. */
#pragma once

#include "base/buffer.h"

#include <limits.h>

struct git_index {
    struct span rest;
    uint32_t version;
    uint32_t left; /* entries */
    size_t hash_size;
    char path[PATH_MAX]; /* of the last entry read */
    size_t path_size;
};

/* False if it is no index. */
bool git_index_open(struct git_index *index, struct span bytes, size_t hash_size);

/* Moves to the next submodule. After the last, `left` is 0 unless the index is malformed. */
bool git_index_next_submodule(struct git_index *index);
