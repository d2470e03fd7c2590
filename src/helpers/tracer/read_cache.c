#include "helpers/tracer/read_cache.h"

#include "base/path.h"
#include "base/text.h"

#include <string.h>

static size_t find_slot(const char *path, const struct request *request)
{
    return (text_hash(path) + 2 * (size_t)request->want + request->follows) % READ_CACHE_SLOTS;
}

bool read_cache_has(const struct read_cache *cache, const char *path, const struct request *request)
{
    const struct cached_read *cached_read = &cache->slots[find_slot(path, request)];

    return cached_read->want == request->want && cached_read->follows == request->follows &&
           strcmp(cached_read->path, path) == 0;
}

static bool is_fixed(const struct tracer_config *config, const char *path)
{
    for (size_t i = config->mount_count; i-- > 0;)
        if (path_within(path, config->mounts[i].path))
            return config->mounts[i].is_fixed;
    return false;
}

void read_cache_offer(struct read_cache *cache, const struct tracer_config *config,
                      const char *path, const struct request *request)
{
    struct cached_read *cached_read = &cache->slots[find_slot(path, request)];
    size_t size = strlen(path) + 1;

    /* With these, a path could lie on another mount than its beginning says. */
    if (size > sizeof(cached_read->path) || strstr(path, "/.") || strstr(path, "//") ||
        (request->want != WANT_LOOK && request->want != WANT_READ) || !is_fixed(config, path))
        return;
    *cached_read = (struct cached_read){.want = request->want, .follows = request->follows};
    memcpy(cached_read->path, path, size);
}
