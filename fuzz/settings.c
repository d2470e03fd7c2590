/*
 * A record of the system's settings is read whole or not at all. As a package list, the input
 * shows a file only if it has that file's digest.
 */
#include "fuzz.h"

#include "plan/system_settings.h"

#include <sys/stat.h>

static struct span packages;

static int inspect(const struct host *host, const char *path, struct node *node)
{
    (void)host;
    *node = (struct node){strcmp(path, "/etc") == 0 ? S_IFDIR | 0755 : S_IFREG | 0644};
    return 0;
}

static int list(const struct host *host, const char *path, name_visitor *visit, void *context)
{
    (void)host;
    (void)path;
    return visit(context, "a", S_IFREG);
}

/* /etc/a is empty. */
static int read_input(const struct host *host, const char *path, size_t limit, struct arena *arena,
                      struct span *bytes)
{
    (void)host;
    (void)limit;
    (void)arena;
    *bytes = strcmp(path, "/etc/a") == 0 ? span_of("") : packages;
    return 0;
}

void fuzz(struct span input)
{
    static const char DIGEST[] = "d41d8cd98f00b204e9800998ecf8427e";
    SCOPED(arena_release) struct arena arena = {0};
    struct system_settings settings;
    struct span record;

    REQUIRE(settings_unpack(&settings, input, &arena) == 0);
    if (settings.count > 0)
        REQUIRE(settings_pack(&settings, &arena, &record) == 0 && record.size == input.size);

    packages = input;
    REQUIRE(settings_search(&settings, &(struct host){inspect, NULL, list, read_input}, &arena) ==
            0);
    for (size_t i = 0; i < settings.count; i++)
        REQUIRE(!settings.items[i].is_shown ||
                memmem(input.data, input.size, DIGEST, strlen(DIGEST)));
}
