#include "tools/learn/learner.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"

#include <string.h>

int learner_keep(struct learner *learner, struct strings *list, const char *path)
{
    if (list->count > 0 && strcmp(list->items[list->count - 1], path) == 0)
        return 0;
    if (strings_add(list, learner->arena, arena_copy(learner->arena, path)) < 0)
        return fail_memory(learner->err);
    return 0;
}

static int add_wish(struct learner *learner, struct refused_wish wish)
{
    struct lesson *lesson = learner->lesson;
    struct arena *arena = &lesson->policy.arena;

    for (size_t i = 0; i < lesson->wish_count; i++)
        if (strcmp(lesson->wishes[i].kind, wish.kind) == 0 &&
            strcmp(lesson->wishes[i].target, wish.target) == 0)
            return 0;
    if (lesson->wish_count == LESSON_MAX_WISHES) {
        lesson->wishes_omitted++;
        return 0;
    }
    struct refused_wish *wishes =
        arena_extend(arena, lesson->wishes, lesson->wish_count, sizeof(wish));
    wish.target = arena_copy(arena, wish.target);
    wish.reason = arena_copy(arena, wish.reason);
    if (!wishes || !wish.target || !wish.reason)
        return fail_memory(learner->err);
    wishes[lesson->wish_count++] = wish;
    lesson->wishes = wishes;
    return 0;
}

int learner_refuse(struct learner *learner, enum sighting_kind kind, const char *target,
                   const char *reason)
{
    return add_wish(learner, (struct refused_wish){sighting_kind_name(kind), target, reason});
}

int learner_refuse_host(struct learner *learner, const char *target, const char *reason)
{
    return add_wish(learner, (struct refused_wish){"network", target, reason});
}

const char *learner_below_home(const struct learner *learner, const char *path)
{
    for (size_t i = 0; i < learner->homes.count; i++)
        if (path_within(path, learner->homes.items[i]))
            return path_below(path, learner->homes.items[i]);
    return NULL;
}

bool directory_has(const void *directory, const char *name)
{
    const struct directory *in = directory;
    char path[PATH_MAX + 16] = "";

    text_append(path, sizeof(path), "%s/%s", in->path, name);
    return in->host->inspect(in->host, path, &(struct node){0}) == 0;
}

bool plan_shows_host_at(const struct plan *plan, const char *path)
{
    const struct entry *mount = plan_find_mount(plan, path);

    return mount && entry_shows_host(mount);
}

void paths_sort_unique(struct strings *paths)
{
    size_t kept = 0;

    path_set_sort(paths);
    for (size_t i = 0; i < paths->count; i++)
        if (kept == 0 || strcmp(paths->items[kept - 1], paths->items[i]) != 0)
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
}
