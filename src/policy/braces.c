#include "policy/braces.h"

#include <string.h>

static const char *step(const char *at)
{
    return at + (at[0] == '\\' && at[1] ? 2 : 1);
}

/* The comma or brace that ends the alternative which starts at `at`; NULL if nothing does. */
static const char *find_end(const char *at)
{
    for (size_t depth = 0; *at; at = step(at)) {
        if (depth == 0 && (*at == ',' || *at == '}'))
            return at;
        depth += *at == '{';
        depth -= *at == '}';
    }
    return NULL;
}

/* The opening brace of the first group of alternatives, or NULL. */
static const char *find_group(const char *at, const char **close)
{
    for (; *at; at = step(at)) {
        const char *first = *at == '{' ? find_end(at + 1) : NULL;
        for (*close = first; *close && **close == ',';)
            *close = find_end(*close + 1);
        if (*close && *close != first)
            return at;
    }
    return NULL;
}

int braces_expand(const char *text, struct arena *arena, struct strings *alternatives,
                  struct error *err)
{
    struct strings pending = {0};

    if (strings_add(&pending, arena, text) < 0)
        return fail_memory(err);
    for (size_t next = 0; next < pending.count; next++) {
        const char *item = pending.items[next];
        const char *close = NULL;
        const char *open = find_group(item, &close);
        if (!open && strings_add(alternatives, arena, item) < 0)
            return fail_memory(err);
        for (const char *at = open, *end; at != close && at; at = end) {
            end = find_end(at + 1);
            if (strings_add(&pending, arena,
                            arena_format(arena, "%.*s%.*s%s", (int)(open - item), item,
                                         (int)(end - at - 1), at + 1, close + 1)) < 0)
                return fail_memory(err);
        }
        /* Each that is still pending gives at least one. */
        if (alternatives->count + pending.count - next - 1 > BRACES_MAX_ALTERNATIVES)
            return fail(err, E_POLICY_TOO_LARGE, "%s has more than %u alternatives", text,
                        BRACES_MAX_ALTERNATIVES);
    }
    return 0;
}
