#include "policy/source.h"

#include "base/text.h"

#include <string.h>

static uint32_t utf16_unit(const char *data, bool big_endian)
{
    return (uint32_t)(unsigned char)data[!big_endian] << 8 | (unsigned char)data[big_endian];
}

static int decode_utf16(struct source *source, struct arena *arena, const char *data, size_t size,
                        struct error *err)
{
    bool big_endian = data[0] == '\xfe';
    char *text = arena_alloc(arena, size / 2 + 1, 3);

    if (!text)
        return fail_memory(err);
    if (size % 2 != 0)
        return fail(err, E_POLICY_INVALID, "UTF-16 text that ends in the middle of a character");
    *source = (struct source){text, 0};
    for (size_t at = 2; at < size; at += 2) {
        uint32_t character = utf16_unit(data + at, big_endian);
        uint32_t next = at + 2 < size ? utf16_unit(data + at + 2, big_endian) : 0;
        if ((character & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        /* A lone surrogate comes out as invalid UTF-8, which the parser reports with its line. */
        source->size += character_encode(character, text + source->size);
    }
    return 0;
}

int source_decode(struct source *source, struct arena *arena, const char *data, size_t size,
                  struct error *err)
{
    if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
        return decode_utf16(source, arena, data, size, err);
    size_t mark = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    *source = (struct source){data + mark, size - mark};
    return 0;
}

/* The position after the byte at `at`, or after the whole string that starts there. */
static size_t skip_token(const struct source *source, size_t at)
{
    if (source->text[at++] != '"')
        return at;
    while (at < source->size && source->text[at] != '"')
        at += source->text[at] == '\\' ? 2 : 1;
    return at + 1;
}

size_t source_count_values(const struct source *source)
{
    size_t count = 0;

    for (size_t at = 0; at < source->size; at = skip_token(source, at))
        count += source->text[at] == ',' || source->text[at] == '[' || source->text[at] == '{';
    return count;
}

unsigned source_line(const struct source *source, const struct source_place *place)
{
    struct source_place here = {0};
    size_t compared = place->depth * sizeof(here.steps[0]);
    unsigned line = 1;

    for (size_t at = 0; at < source->size; at = skip_token(source, at)) {
        char byte = source->text[at];
        line += byte == '\n';
        if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
            continue;
        if (here.depth == place->depth && memcmp(here.steps, place->steps, compared) == 0)
            break;
        if (byte == '[' || byte == '{') {
            if (++here.depth <= COUNT_OF(here.steps))
                here.steps[here.depth - 1] = 0;
        } else if ((byte == ']' || byte == '}') && here.depth > 0) {
            here.depth--;
        } else if (byte == ',' && here.depth > 0 && here.depth <= COUNT_OF(here.steps)) {
            here.steps[here.depth - 1]++;
        }
    }
    return line;
}
