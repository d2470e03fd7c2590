#include "base/units.h"

#include "base/buffer.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_DURATION (366ULL * 24 * 3600 * 1000)
#define MAX_SIZE (1ULL << 50)

struct unit {
    const char *suffix;
    uint64_t factor;
};

/* clang-format off */
static const struct unit DURATIONS[] = {
    {"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000},
    {"d", 86400000}, {NULL, 0},
};

static const struct unit SIZES[] = {
    {"", 1}, {"b", 1},
    {"k", 1ULL << 10}, {"kb", 1ULL << 10}, {"ki", 1ULL << 10}, {"kib", 1ULL << 10},
    {"m", 1ULL << 20}, {"mb", 1ULL << 20}, {"mi", 1ULL << 20}, {"mib", 1ULL << 20},
    {"g", 1ULL << 30}, {"gb", 1ULL << 30}, {"gi", 1ULL << 30}, {"gib", 1ULL << 30},
    {"t", 1ULL << 40}, {"tb", 1ULL << 40}, {"ti", 1ULL << 40}, {"tib", 1ULL << 40},
    {NULL, 0},
};
/* clang-format on */

int parse_digits(const char *text, size_t length, uint64_t max, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text[i] - '0', value) || *value > max)
            return -1;
    }
    return 0;
}

/* `factor` times the fraction 0.DIGITS, rounded up, in exact arithmetic. */
static uint64_t scale_fraction(const char *digits, size_t length, uint64_t factor)
{
    uint64_t value = 0;
    bool inexact = false;

    while (length-- > 0) {
        value += factor * (uint64_t)(digits[length] - '0');
        inexact |= value % 10 != 0;
        value /= 10;
    }
    return value + inexact;
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

/* Takes a number and its unit from the front of `*text`, and moves `*unit` on to that one. */
static int take_scaled(const char **text, const struct unit **unit, uint64_t max, uint64_t *value)
{
    const char *start = *text;
    size_t whole = strspn(start, DIGITS);
    const char *fraction = start + whole + (start[whole] == '.');
    size_t places = strspn(fraction, DIGITS);
    const char *suffix = fraction + places;

    if (suffix[0] == ' ' && strspn(suffix + 1, LETTERS) > 0)
        suffix++;
    struct span name = {suffix, strspn(suffix, LETTERS), false};
    while ((*unit)->suffix && !span_equals_nocase(name, (*unit)->suffix))
        ++*unit;
    if (whole + places == 0 || !(*unit)->suffix)
        return refuse(EINVAL);
    uint64_t factor = (*unit)->factor;
    if (parse_digits(start, whole, max / factor, value) < 0)
        return refuse(ERANGE);
    *value = *value * factor + scale_fraction(fraction, places, factor);
    *text = suffix + name.size;
    return *value <= max ? 0 : refuse(ERANGE);
}

static int parse_scaled(const char *text, const struct unit *unit, uint64_t max, uint64_t *value)
{
    if (take_scaled(&text, &unit, max, value) < 0)
        return -1;
    return *text ? refuse(EINVAL) : 0;
}

/* Of several parts each has a unit, and a smaller one than the last: "1h30" could be either. */
int parse_duration(const char *text, uint64_t *milliseconds)
{
    uint64_t last_factor = UINT64_MAX;

    for (*milliseconds = 0;; text += text[0] == ' ') {
        const struct unit *unit = DURATIONS;
        uint64_t part;
        if (take_scaled(&text, &unit, MAX_DURATION - *milliseconds, &part) < 0)
            return -1;
        bool is_alone = last_factor == UINT64_MAX && !*text;
        if (unit->factor >= last_factor || !(unit->suffix[0] || is_alone))
            return refuse(EINVAL);
        *milliseconds += part;
        last_factor = unit->factor;
        if (!*text)
            return 0;
    }
}

int parse_size(const char *text, uint64_t *bytes)
{
    /* "1.024" could be a thousands separator, and there is no fraction of a byte. */
    if (strchr(text, '.') && !strpbrk(text, "kKmMgGtT"))
        return refuse(EINVAL);
    return parse_scaled(text, SIZES, MAX_SIZE, bytes);
}

int parse_cores(const char *text, uint64_t *thousandths)
{
    static const struct unit CORES[] = {{"", 1000}, {NULL, 0}};

    return parse_scaled(text, CORES, 65536000, thousandths) < 0 || *thousandths < 10 ? -1 : 0;
}

int parse_whole(const char *text, uint64_t max, uint64_t *value)
{
    return *text ? parse_digits(text, strlen(text), max, value) : -1;
}

double clock_ms(void)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
