/* `pinfold diff`, `apply` and `discard`. */
#include "frontend/lib/session.h"

int apply_check_flags(unsigned flags, struct error *err)
{
    if (flags & ~(unsigned)(PINFOLD_APPLY_ALLOW_PROTECTED | PINFOLD_APPLY_FORCE))
        return fail(err, E_USAGE, "%#x has a flag that apply does not know", flags);
    return 0;
}

static struct pinfold_result *review(const char *subcommand, const char *stage,
                                     const char *const *paths, const char *const *excluded,
                                     unsigned flags)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct strings words = {0};
    struct error err;

    if (apply_check_flags(flags, &err) < 0 || (!stage && fail(&err, E_USAGE, "the stage is NULL")))
        return result_make(OPERATION_STAGE, &err);
    int failed = strings_add(&words, &arena, "pinfold");
    failed |= strings_add(&words, &arena, subcommand);
    failed |= strings_add(&words, &arena, "--json");
    if (flags & PINFOLD_APPLY_ALLOW_PROTECTED)
        failed |= strings_add(&words, &arena, "--allow-protected");
    if (flags & PINFOLD_APPLY_FORCE)
        failed |= strings_add(&words, &arena, "--force");
    for (; excluded && *excluded; excluded++)
        failed |= strings_add(&words, &arena, arena_format(&arena, "--exclude=%s", *excluded));
    failed |= strings_add(&words, &arena, "--");
    failed |= strings_add(&words, &arena, stage);
    for (; paths && *paths; paths++)
        failed |= strings_add(&words, &arena, *paths);
    if (failed || strings_terminate(&words, &arena) < 0)
        return result_out_of_memory();
    return process_review_stage(words.items);
}

struct pinfold_result *pinfold_stage_diff(const char *stage)
{
    return review("diff", stage, NULL, NULL, 0);
}

struct pinfold_result *pinfold_stage_apply(const char *stage, const char *const *paths,
                                           const char *const *excluded, unsigned flags)
{
    return review("apply", stage, paths, excluded, flags);
}

struct pinfold_result *pinfold_stage_discard(const char *stage, const char *const *paths)
{
    return review("discard", stage, paths, NULL, 0);
}
