#include "frontend/serve/backlog.h"

#include <stdlib.h>
#include <string.h>

#define MAX_WAITING 1024
#define MAX_WAITING_BYTES ((size_t)64 << 20)

bool backlog_is_full(const struct backlog *backlog)
{
    return backlog->count >= MAX_WAITING || backlog->bytes >= MAX_WAITING_BYTES;
}

bool backlog_has(const struct backlog *backlog, const char *id)
{
    const struct waiting *waiting = backlog->first;

    while (waiting && strcmp(waiting->id, id) != 0)
        waiting = waiting->next;
    return waiting != NULL;
}

int backlog_add(struct backlog *backlog, const char *id, struct span line)
{
    size_t id_size = strlen(id) + 1;
    struct waiting *waiting = malloc(sizeof(*waiting) + id_size + line.size);
    struct waiting **end = &backlog->first;

    if (!waiting)
        return -1;
    waiting->next = NULL;
    memcpy(waiting->id, id, id_size);
    waiting->line =
        (struct span){memcpy(waiting->id + id_size, line.data, line.size), line.size, false};
    while (*end)
        end = &(*end)->next;
    *end = waiting;
    backlog->count++;
    backlog->bytes += line.size;
    return 0;
}

bool backlog_remove(struct backlog *backlog, const char *id)
{
    struct waiting **place = &backlog->first;

    while (*place && strcmp((*place)->id, id) != 0)
        place = &(*place)->next;
    struct waiting *waiting = *place;
    if (!waiting)
        return false;
    *place = waiting->next;
    backlog->count--;
    backlog->bytes -= waiting->line.size;
    free(waiting);
    return true;
}

void backlog_release(struct backlog *backlog)
{
    while (backlog->first)
        backlog_remove(backlog, backlog->first->id);
}
