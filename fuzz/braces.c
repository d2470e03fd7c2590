/* Each alternative is the text with parts left out, and has no alternatives of its own. */
#include "fuzz.h"

#include "base/io.h"
#include "policy/braces.h"

static bool is_subsequence(const char *part, const char *whole)
{
    for (; *whole; whole++)
        part += *part == *whole;
    return !*part;
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    OWNED_MEMORY char *text = fuzz_text(fuzz_start(input, input.size < 200 ? input.size : 200));
    struct strings all = {0};
    struct error err;

    if (braces_expand(text, &arena, &all, &err) < 0) {
        REQUIRE(err.code == E_POLICY_TOO_LARGE);
        return;
    }
    REQUIRE(all.count >= 1 && all.count <= BRACES_MAX_ALTERNATIVES);
    REQUIRE(all.count > 1 || strcmp(all.items[0], text) == 0);
    for (size_t i = 0; i < all.count; i++) {
        struct strings again = {0};
        REQUIRE(is_subsequence(all.items[i], text));
        REQUIRE(braces_expand(all.items[i], &arena, &again, &err) == 0 && again.count == 1);
    }
}
