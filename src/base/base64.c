#include "base/base64.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const char *data, size_t size)
{
    char *text = malloc((size + 2) / 3 * 4 + 1);
    char *next = text;

    if (!text)
        return NULL;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? (unsigned char)data[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *next++ = (char)(at + i <= size ? ALPHABET[group >> (18 - 6 * i) & 63] : '=');
    }
    *next = '\0';
    return text;
}

ssize_t base64_decode(const char *text, char *data)
{
    size_t digits = strspn(text, ALPHABET);
    size_t padding = strspn(text + digits, "=");
    unsigned char values[256] = {0};
    uint32_t group = 0;
    unsigned bits = 0;
    ssize_t size = 0;

    if (text[digits + padding] != '\0' || padding > 2 || (digits + padding) % 4 != 0)
        return -1;
    for (unsigned char i = 0; i < 64; i++)
        values[(unsigned char)ALPHABET[i]] = i;
    for (size_t i = 0; i < digits; i++) {
        group = group << 6 | values[(unsigned char)text[i]];
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            data[size++] = (char)(group >> bits);
        }
    }
    return size;
}
