#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

void text_append_list(char *text, size_t size, const char *format, va_list args)
{
    size_t length = strlen(text);

    if (vsnprintf(text + length, size - length, format, args) < 0)
        text[length] = '\0';
}

char *text_format(char *text, size_t size, const char *format, ...)
{
    int saved = errno;
    va_list args;

    text[0] = '\0';
    va_start(args, format);
    text_append_list(text, size, format, args);
    va_end(args);
    errno = saved;
    return text;
}

void text_append(char *text, size_t size, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    text_append_list(text, size, format, args);
    va_end(args);
}

void text_redact(char *text, const struct strings *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        size_t length = strlen(secrets->items[i]);
        for (char *at = text; (at = strcasestr(at, secrets->items[i])); at += length)
            memset(at, '*', length);
    }
}

uint32_t text_hash(const char *text)
{
    uint32_t hash = 2166136261U;

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t character_decode(const char *data, size_t size, uint32_t *character)
{
    static const uint32_t SMALLEST[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;

    if (size == 0)
        return 0;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < SMALLEST[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

size_t character_encode(uint32_t character, char *data)
{
    static const unsigned char LEAD[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;

    for (size_t i = length - 1; i > 0; i--) {
        data[i] = (char)(0x80 | (character & 0x3f));
        character >>= 6;
    }
    data[0] = (char)(LEAD[length] | character);
    return length;
}

/* Controls, and the invisible characters that break lines or reorder what follows. */
bool steers_display(uint32_t character)
{
    uint32_t c = character;

    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || (c >= 0x200b && c <= 0x200f) ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || c == 0xfeff;
}

void print_escaped(FILE *out, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        uint32_t character;
        size_t length = character_decode(text, left, &character);
        if (length == 0 || steers_display(character)) {
            fprintf(out, "\\x%02x", (unsigned char)*text);
            length = 1;
        } else {
            fwrite(text, 1, length, out);
        }
        text += length;
        left -= length;
    }
}

static bool is_plain_word(const char *word)
{
    for (const char *next = word; *next; next++)
        if (!isalnum((unsigned char)*next) && !strchr("%+,-./:=@_", *next))
            return false;
    return *word != '\0';
}

struct quoted shell_quote(const char *word)
{
    struct quoted quoted = {""};
    const char *mark = is_plain_word(word) ? "" : "'";

    text_append(quoted.text, sizeof(quoted.text), "%s", mark);
    while (*word) {
        int length = (int)strcspn(word, "'");
        bool at_quote = word[length] == '\'';
        text_append(quoted.text, sizeof(quoted.text), "%.*s%s", length, word,
                    at_quote ? "'\\''" : "");
        word += length + at_quote;
    }
    text_append(quoted.text, sizeof(quoted.text), "%s", mark);
    return quoted;
}

/* Levenshtein distance over the first 63 bytes of each word, ignoring case. */
static size_t edit_distance(const char *left, const char *right)
{
    size_t row[64];
    size_t height = strnlen(left, COUNT_OF(row) - 1);
    size_t width = strnlen(right, COUNT_OF(row) - 1);

    for (size_t x = 0; x <= width; x++)
        row[x] = x;
    for (size_t y = 0; y < height; y++) {
        size_t diagonal = row[0]++;
        for (size_t x = 0; x < width; x++) {
            size_t replace =
                diagonal + (tolower((unsigned char)left[y]) != tolower((unsigned char)right[x]));
            size_t shift = (row[x] < row[x + 1] ? row[x] : row[x + 1]) + 1;
            diagonal = row[x + 1];
            row[x + 1] = replace < shift ? replace : shift;
        }
    }
    return row[width];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t distance = edit_distance(suggestion->word, candidate);

    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
