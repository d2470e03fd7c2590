#include "base/punycode.h"

#include "base/text.h"

#include <string.h>

#define MAX_LABEL 63

struct encoder {
    char *ascii;
    size_t size;
    uint64_t bias;
};

static void put_digit(struct encoder *encoder, uint64_t digit)
{
    text_append(encoder->ascii, encoder->size, "%c", "abcdefghijklmnopqrstuvwxyz0123456789"[digit]);
}

static void put_delta(struct encoder *encoder, uint64_t delta, size_t written, bool is_first)
{
    uint64_t rest = delta;

    for (uint64_t k = 36;; k += 36) {
        uint64_t threshold = k <= encoder->bias        ? 1
                             : k >= encoder->bias + 26 ? 26
                                                       : k - encoder->bias;
        if (rest < threshold)
            break;
        put_digit(encoder, threshold + (rest - threshold) % (36 - threshold));
        rest = (rest - threshold) / (36 - threshold);
    }
    put_digit(encoder, rest);

    delta /= is_first ? 700 : 2;
    delta += delta / (written + 1);
    for (encoder->bias = 0; delta > 455; delta /= 35)
        encoder->bias += 36;
    encoder->bias += 36 * delta / (delta + 38);
}

static void put_label(struct encoder *encoder, const uint32_t *label, size_t length)
{
    uint64_t delta = 0;
    size_t basic = 0;

    for (size_t i = 0; i < length; i++)
        basic += label[i] < 0x80;
    text_append(encoder->ascii, encoder->size, "%s", basic < length ? "xn--" : "");
    for (size_t i = 0; i < length; i++)
        if (label[i] < 0x80)
            text_append(encoder->ascii, encoder->size, "%c", (char)label[i]);
    text_append(encoder->ascii, encoder->size, "%s", basic > 0 && basic < length ? "-" : "");

    encoder->bias = 72;
    size_t written = basic;
    for (uint32_t character = 0x80; written < length; character++, delta++) {
        for (size_t i = 0; i < length; i++) {
            delta += label[i] < character;
            if (label[i] != character)
                continue;
            put_delta(encoder, delta, written, written == basic);
            delta = 0;
            written++;
        }
    }
}

static uint32_t fold_case(uint32_t c)
{
    return (c >= 'A' && c <= 'Z') || (c >= 0xc0 && c <= 0xde && c != 0xd7) ? c + 0x20 : c;
}

int punycode_spell(const char *name, char *ascii, size_t size)
{
    struct encoder encoder = {ascii, size, 0};
    uint32_t label[MAX_LABEL];
    size_t length = 0;

    ascii[0] = '\0';
    for (size_t labels = 0; labels < 8;) {
        if (*name && !strchr(".:", *name)) {
            uint32_t character;
            size_t taken = character_decode(name, strnlen(name, 4), &character);
            if (taken == 0 || length == MAX_LABEL)
                return -1;
            label[length++] = fold_case(character);
            name += taken;
            continue;
        }
        put_label(&encoder, label, length);
        if (!*name)
            return 0;
        text_append(ascii, size, "%c", *name++);
        length = 0;
        labels++;
    }
    return -1;
}
