#include "runtime/answer.h"

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Follows valid JSON byte by byte, to tell what lies in a string. */
struct quoting {
    bool inside;
    bool escaped;
};

static void follow(struct quoting *quoting, char byte)
{
    if (byte == '"' && !quoting->escaped)
        quoting->inside = !quoting->inside;
    quoting->escaped = byte == '\\' && !quoting->escaped;
}

static bool is_too_deep(struct span answer)
{
    struct quoting quoting = {0};
    long depth = 0;

    for (size_t i = 0; i < answer.size && depth <= ANSWER_MAX_DEPTH; i++) {
        char byte = answer.data[i];
        follow(&quoting, byte);
        if (!quoting.inside)
            depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
    return depth > ANSWER_MAX_DEPTH;
}

int answer_check(struct span answer, struct error *err)
{
    json_error_t cause;

    if (answer.size == 0)
        return fail(err, E_ANSWER_MISSING, "the tool wrote no answer to descriptor 3");
    if (is_too_deep(answer))
        return fail(err, E_ANSWER_INVALID, "the tool's answer is nested more than %d deep",
                    ANSWER_MAX_DEPTH);
    OWNED_JSON json_t *value =
        json_loadb(answer.data, answer.size,
                   JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &cause);
    /* Jansson overlooks a NUL after a number or a word. Its message would quote the tool. */
    if (!value || memchr(answer.data, '\0', answer.size))
        return fail(err, E_ANSWER_INVALID,
                    "the tool's answer is not one JSON value: byte %d of %zu is wrong",
                    cause.position, answer.size);
    return 0;
}

static void print_character(uint32_t character, FILE *out)
{
    if (character >= 0x10000)
        fprintf(out, "\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10),
                0xdc00 + (character & 0x3ff));
    else if (character >= 0x7f)
        fprintf(out, "\\u%04x", character);
    else
        fputc((int)character, out);
}

static uint32_t hex_at(const char *digits)
{
    return (uint32_t)strtoul((char[5]){digits[0], digits[1], digits[2], digits[3]}, NULL, 16);
}

/* Reads one character of a valid string, however it is spelt. Returns the spelling's length. */
static size_t unescape(struct span text, uint32_t *character)
{
    static const char LETTERS[] = "bfnrt";

    if (text.data[0] != '\\')
        return character_decode(text.data, text.size, character);
    if (text.data[1] != 'u') {
        const char *letter = strchr(LETTERS, text.data[1]);
        *character = (unsigned char)(letter ? "\b\f\n\r\t"[letter - LETTERS] : text.data[1]);
        return 2;
    }
    *character = hex_at(text.data + 2);
    if (*character < 0xd800 || *character > 0xdbff)
        return 6;
    *character = 0x10000 + ((*character - 0xd800) << 10) + (hex_at(text.data + 8) - 0xdc00);
    return 12;
}

/* Where the string ends that `text` lies in. */
static size_t length_to_quote(const char *text)
{
    size_t length = 0;

    while (text[length] != '"')
        length += text[length] == '\\' ? 2 : 1;
    return length;
}

/* Stars out the whole spelling of each character that is part of a secret. */
static void redact_secret(char *spelt, struct span contents, struct span plain, const char *secret)
{
    const char *end = plain.data + plain.size;
    const char *passed = plain.data;
    size_t size = strlen(secret);

    for (const char *at = plain.data; (at = memmem(at, (size_t)(end - at), secret, size)); at++) {
        while (passed < at + size) {
            char bytes[4];
            uint32_t character;
            size_t length = unescape(contents, &character);
            passed += character_encode(character, bytes);
            if (passed > at)
                memset(spelt, '*', length);
            spelt += length;
            span_take(&contents, length);
        }
    }
}

int answer_redact(char *answer, size_t size, const struct strings *secrets, struct error *err)
{
    if (secrets->count == 0)
        return 0;
    /* Secrets may overlap, so each is searched for in the untouched text. */
    OWNED_MEMORY char *untouched = malloc(2 * size);
    if (!untouched)
        return fail_memory(err);
    memcpy(untouched, answer, size);
    char *plain = untouched + size;
    for (size_t at = 0; at < size; at++) {
        if (untouched[at] != '"')
            continue;
        at++;
        struct span contents = {untouched + at, length_to_quote(untouched + at), false};
        struct span text = {plain, 0, false}; /* unescaped, and so no longer */
        for (struct span rest = contents; rest.size > 0;) {
            uint32_t character;
            span_take(&rest, unescape(rest, &character));
            text.size += character_encode(character, plain + text.size);
        }
        for (size_t i = 0; i < secrets->count; i++)
            redact_secret(answer + at, contents, text, secrets->items[i]);
        at += contents.size;
    }
    return 0;
}

void answer_print(struct span answer, FILE *out)
{
    struct quoting quoting = {0};
    uint32_t character;

    while (answer.size > 0) {
        size_t length = character_decode(answer.data, answer.size, &character);
        if (length == 0)
            return;
        follow(&quoting, answer.data[0]);
        if (quoting.inside || character > ' ')
            print_character(character, out);
        span_take(&answer, length);
    }
}
