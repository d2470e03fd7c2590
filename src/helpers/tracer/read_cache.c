#include "helpers/tracer/read_cache.h"

#include "base/text.h"

#include <string.h>

static size_t find_slot(const char *path, const struct request *request)
{
    return (text_hash(path) + 2 * (size_t)request->want + request->follows) % ROUTINE_SLOTS;
}

bool routine_has(const struct routine *routine, const char *path, const struct request *request)
{
    const struct habit *habit = &routine->slots[find_slot(path, request)];

    return habit->want == request->want && habit->follows == request->follows &&
           strcmp(habit->path, path) == 0;
}

void routine_offer(struct routine *routine, const struct plan *plan, const char *path,
                   const struct request *request)
{
    struct habit *habit = &routine->slots[find_slot(path, request)];
    size_t size = strlen(path) + 1;

    /* With these, a path could lie on another mount than its beginning says. */
    if (size > sizeof(habit->path) || strstr(path, "/.") || strstr(path, "//") ||
        (request->want != WANT_LOOK && request->want != WANT_READ))
        return;
    const struct entry *mount = plan_find_mount(plan, path);
    if (!mount || mount->kind != ENTRY_BIND || mount->writable)
        return;
    *habit = (struct habit){.want = request->want, .follows = request->follows};
    memcpy(habit->path, path, size);
}
