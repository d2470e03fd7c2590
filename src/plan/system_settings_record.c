/* A record is its heading, and then for each setting a `struct fixed`, the path and the link. */
#include "plan/system_settings.h"

#include <string.h>
#include <sys/stat.h>

/* The number must change whenever the search does. */
static const char HEADING[] = "pinfold settings 3\n";

struct fixed {
    uint64_t device;
    uint64_t inode;
    uint64_t changed;
    uint32_t mode;
    uint16_t is_shown;
    uint16_t is_bare;
};

int settings_pack(const struct system_settings *settings, struct arena *arena, struct span *record)
{
    const struct setting *end = settings->items + settings->count;
    size_t size = sizeof(HEADING);

    for (const struct setting *each = settings->items; each < end; each++)
        size += sizeof(struct fixed) + strlen(each->path) + strlen(each->link) + 2;
    char *next = arena_alloc(arena, size, 1);
    if (!next)
        return -1;
    *record = (struct span){next, size, false};
    next = mempcpy(next, HEADING, sizeof(HEADING));
    for (const struct setting *each = settings->items; each < end; each++) {
        const struct node *node = &each->node;
        struct fixed fixed = {node->device, node->inode,    node->changed,
                              node->mode,   each->is_shown, each->is_bare};
        next = mempcpy(next, &fixed, sizeof(fixed));
        next = stpcpy(stpcpy(next, each->path) + 1, each->link) + 1;
    }
    return 0;
}

static const char *take_string(struct span *rest)
{
    return span_take(rest, strnlen(rest->data, rest->size) + 1).data;
}

int settings_unpack(struct system_settings *settings, struct span record, struct arena *arena)
{
    struct span heading = span_take(&record, sizeof(HEADING));

    *settings = (struct system_settings){0};
    if (record.overrun || memcmp(heading.data, HEADING, sizeof(HEADING)) != 0)
        return 0;
    while (record.size > sizeof(struct fixed) && !record.overrun) {
        struct fixed fixed;
        memcpy(&fixed, span_take(&record, sizeof(fixed)).data, sizeof(fixed));
        struct setting setting = {.node = {fixed.mode, fixed.device, fixed.inode, fixed.changed},
                                  .is_shown = fixed.is_shown,
                                  .is_bare = fixed.is_bare};
        setting.path = take_string(&record);
        setting.link = take_string(&record);
        if (ARENA_APPEND(arena, settings->items, settings->count, setting) < 0)
            return -1;
    }
    if (record.size > 0 || record.overrun)
        settings->count = 0;
    return 0;
}

bool settings_are_current(const struct system_settings *settings, const struct host *host)
{
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        struct node node = {0};
        /* A link cannot change without its directory doing so. */
        if (S_ISLNK(setting->node.mode))
            continue;
        (void)host->inspect(host, setting->path, &node);
        if (!node_equals(&node, &setting->node) || node.changed != setting->node.changed)
            return false;
    }
    return settings->count > 0;
}

bool settings_are_recent(const struct system_settings *settings)
{
    for (size_t i = 0; i < settings->count; i++)
        if (change_is_recent(settings->items[i].node.changed))
            return true;
    return false;
}
