#include "base/units.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
#define MAX_DURATION (366ULL * 24 * 3600 * 1000)
#define MAX_SIZE (1ULL << 50)

struct unit {
    const char *suffix;
    uint64_t factor;
};

static const struct unit DURATIONS[] = {
    {"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}, {NULL, 0},
};

static const struct unit SIZES[] = {
    {"", 1},          {"b", 1},          {"k", 1 << 10},     {"kb", 1 << 10},     {"kib", 1 << 10},
    {"m", 1 << 20},   {"mb", 1 << 20},   {"mib", 1 << 20},   {"g", 1 << 30},      {"gb", 1 << 30},
    {"gib", 1 << 30}, {"t", 1ULL << 40}, {"tb", 1ULL << 40}, {"tib", 1ULL << 40}, {NULL, 0},
};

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

static int parse_scaled(const char *text, const struct unit *unit, uint64_t max, uint64_t *value)
{
    size_t whole = strspn(text, DIGITS);
    const char *fraction = text + whole + (text[whole] == '.');
    size_t places = strspn(fraction, DIGITS);
    const char *suffix = fraction + places;

    if (suffix[0] == ' ' && suffix[1] != '\0')
        suffix++;
    while (unit->suffix && strcasecmp(unit->suffix, suffix) != 0)
        unit++;
    if (whole + places == 0 || !unit->suffix)
        return -1;
    if (parse_digits(text, whole, max / unit->factor, value) < 0)
        return -1;
    *value = *value * unit->factor + scale_fraction(fraction, places, unit->factor);
    return *value <= max ? 0 : -1;
}

int parse_duration(const char *text, uint64_t *milliseconds)
{
    return parse_scaled(text, DURATIONS, MAX_DURATION, milliseconds);
}

int parse_size(const char *text, uint64_t *bytes)
{
    /* "1.024" could be a thousands separator, and there is no fraction of a byte. */
    if (strchr(text, '.') && !strpbrk(text, "kKmMgGtT"))
        return -1;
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
