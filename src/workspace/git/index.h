/* Finding the submodules in git's index (gitformat-index(5)): versions 2 to 4, split or sparse. */
#pragma once

#include "base/buffer.h"

struct git_index_reader {
    size_t hash_size;
    /* The content of this file in the git directory; empty if it cannot be read. */
    struct span (*read_shared)(void *context, const char *name);
    /* A submodule, or a sparse index's directory, whose entries only a tree object lists. */
    void (*visit)(void *context, const char *path, bool is_submodule);
    void *context;
};

/* May visit what a split index has deleted. False if git might find more than was visited. */
bool git_index_read(const struct git_index_reader *reader, struct span bytes) MUST_CHECK;
