/* Git's index, as its own shared index too: each path is a string, and each entry uses up input. */
#include "fuzz.h"

#include "workspace/git/index.h"

#include <limits.h>
#include <string.h>

struct state {
    struct span input;
    size_t visits;
};

static struct span read_shared(void *context, const char *name)
{
    REQUIRE(strlen(name) == strlen("sharedindex.") + 40 && !strchr(name, '/'));
    return ((struct state *)context)->input;
}

static void visit(void *context, const char *path, bool is_submodule)
{
    struct state *state = context;

    (void)is_submodule;
    REQUIRE(path[0] && strlen(path) < PATH_MAX);
    REQUIRE(++state->visits <= 2 * state->input.size / 62);
}

void fuzz(struct span input)
{
    struct state state = {input, 0};

    if (git_index_read(&(struct git_index_reader){20, read_shared, visit, &state}, input))
        REQUIRE(memcmp(input.data, "DIRC", 4) == 0);
}
