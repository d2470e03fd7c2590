#include "runtime/changes.h"

#include "base/text.h"

#define MAX_WARNINGS 20

static void warn(struct plan *plan, const char *text)
{
    if (strings_add(&plan->warnings, &plan->arena, text) < 0)
        fputs("pinfold: warning: out of memory, and a warning was lost\n", stderr);
}

static int find_created(struct changes *changes, struct sandbox *sandbox, struct error *err)
{
    struct plan *plan = &sandbox->plan;
    struct strings created = {0};
    int outcome = sandbox_find_created(sandbox, &created, err);

    if (!(changes->items = arena_alloc(&plan->arena, created.count + 1, sizeof(*changes->items))))
        return fail_memory(err);
    for (size_t i = 0; i < created.count; i++)
        changes->items[changes->count++] = (struct change){created.items[i], CHANGE_ADDED, true};
    return outcome;
}

/* A command can put its credential into a file's name. */
static void redact_paths(struct changes *changes, struct plan *plan)
{
    for (size_t i = 0; i < changes->count && plan->secrets.count > 0; i++) {
        char *path = arena_copy(&plan->arena, changes->items[i].path);
        if (path)
            text_redact(path, &plan->secrets);
        changes->items[i].path = path ? path : "";
    }
}

static void warn_of_created(const struct changes *created, struct plan *plan)
{
    for (size_t i = 0; i < created->count && i < MAX_WARNINGS; i++)
        warn(plan, arena_format(
                       &plan->arena,
                       "the command created %s, which the host may run or obey; look at it first",
                       created->items[i].path));
    if (created->count > MAX_WARNINGS)
        warn(plan,
             arena_format(&plan->arena, "and %zu more such paths", created->count - MAX_WARNINGS));
}

void changes_collect(struct result *result, struct sandbox *sandbox)
{
    struct plan *plan = &sandbox->plan;
    struct stage *stage = sandbox->stage;
    struct error err;

    if (stage && stage_end_run(stage, &plan->arena, &result->changes, &err) < 0) {
        text_redact(err.message, &plan->secrets);
        result_fail_afterwards(result, &err);
    }
    if (!stage && find_created(&result->changes, sandbox, &err) < 0)
        warn(plan,
             arena_format(&plan->arena,
                          "cannot tell whether the command made files that the host may run: %s",
                          err.message));
    redact_paths(&result->changes, plan);
    if (!stage)
        warn_of_created(&result->changes, plan);
}
