#include "supervise/answer.h"

#include "base/json.h"
#include "base/text.h"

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
