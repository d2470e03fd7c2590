/* A time or size is in range, is read back from its plain form, and is no less than was written. */
#include "fuzz.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>

static void check(int (*parse)(const char *, uint64_t *), const char *text, const char *unit,
                  uint64_t max)
{
    char plain[32] = "";
    uint64_t value;
    uint64_t again;

    if (parse(text, &value) < 0)
        return;
    REQUIRE(value <= max && value >= strtoull(text, NULL, 10));
    /* Rounding down could turn a tiny limit into none. */
    REQUIRE((value == 0) == !strpbrk(text, "123456789"));
    text_append(plain, sizeof(plain), "%" PRIu64 "%s", value, unit);
    REQUIRE(parse(plain, &again) == 0 && again == value);
}

void fuzz(struct span input)
{
    OWNED_MEMORY char *text = fuzz_text(input);
    uint64_t value;

    check(parse_duration, text, "ms", 366ULL * 24 * 3600 * 1000);
    check(parse_size, text, "", 1ULL << 50);
    if (parse_whole(text, UINT64_MAX, &value) == 0)
        REQUIRE(span_has_only(span_of(text), "0123456789") && value == strtoull(text, NULL, 10));
}
