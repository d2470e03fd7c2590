/* Git's index: each entry uses up input, and its path is a string of the stated size. */
#include "fuzz.h"

#include "workspace/git/index.h"

#include <string.h>

void fuzz(struct span input)
{
    struct git_index index;

    if (!git_index_open(&index, input, 20))
        return;
    for (size_t before = input.size; git_index_next_submodule(&index); before = index.rest.size) {
        REQUIRE(index.rest.size < before);
        REQUIRE(strlen(index.path) == index.path_size);
    }
}
