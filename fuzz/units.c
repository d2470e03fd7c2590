/* A time or size is in range, is read back from its plain form, and is no less than was written. */
#include "fuzz.h"

#include "base/io.h"
#include "base/signal_set.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <inttypes.h>

static void check(int (*parse)(const char *, uint64_t *), const char *text, const char *unit,
                  uint64_t max)
{
    char plain[32] = "";
    uint64_t value;
    uint64_t again;

    if (parse(text, &value) < 0) {
        REQUIRE(errno == EINVAL || errno == ERANGE);
        return;
    }
    REQUIRE(value <= max && value >= strtoull(text, NULL, 10));
    /* Rounding down could turn a tiny limit into none. */
    REQUIRE((value == 0) == !strpbrk(text, "123456789"));
    text_append(plain, sizeof(plain), "%" PRIu64 "%s", value, unit);
    REQUIRE(parse(plain, &again) == 0 && again == value);
}

/* A duration of several parts is the sum of its first and the rest. */
static void check_parts(char *text)
{
    char *rest = text + strspn(text, "0123456789. ");
    uint64_t whole, first, others;

    rest += strcspn(rest, "0123456789. ");
    if (parse_duration(text, &whole) < 0 || !*rest)
        return;
    REQUIRE(parse_duration(rest + (*rest == ' '), &others) == 0);
    *rest = '\0';
    REQUIRE(parse_duration(text, &first) == 0 && first + others == whole);
}

static void check_signal(const char *text)
{
    int number = signal_parse(text);

    REQUIRE(number == -1 ||
            (number > 0 && number <= SIGRTMAX && signal_parse(FORMAT(16, "%d", number)) == number));
}

void fuzz(struct span input)
{
    OWNED_MEMORY char *text = fuzz_text(input);
    uint64_t value;

    check(parse_duration, text, "ms", 366ULL * 24 * 3600 * 1000);
    check(parse_size, text, "", 1ULL << 50);
    if (parse_whole(text, UINT64_MAX, &value) == 0)
        REQUIRE(span_has_only(span_of(text), "0123456789") && value == strtoull(text, NULL, 10));
    check_signal(text);
    check_parts(text);
}
