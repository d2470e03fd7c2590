/* A stage's manifest: what is accepted can be searched, and is the same once printed and read. */
#include "fuzz.h"

#include "base/io.h"
#include "workspace/stage/manifest.h"

static struct span print(const struct manifest *manifest, char **memory)
{
    size_t size = 0;
    FILE *out = open_memstream(memory, &size);

    REQUIRE(out);
    manifest_print(manifest, out);
    REQUIRE(fclose(out) == 0);
    return (struct span){*memory, size};
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    OWNED_MEMORY char *first = NULL;
    OWNED_MEMORY char *second = NULL;
    struct manifest manifest;
    struct error err;

    if (manifest_parse(&manifest, input, &arena, &err) < 0)
        return;
    for (size_t i = 0; i < manifest.record_count; i++)
        REQUIRE(manifest_find(&manifest, manifest.records[i].path) == &manifest.records[i]);
    for (size_t i = 0; i < manifest.tree_count; i++)
        REQUIRE(manifest.trees[i].path[0] == '/' && !strstr(manifest.trees[i].path, "/../"));
    struct span printed = print(&manifest, &first);
    REQUIRE(manifest_parse(&manifest, printed, &arena, &err) == 0);
    struct span again = print(&manifest, &second);
    REQUIRE(again.size == printed.size && fuzz_agree(printed, again));
}
