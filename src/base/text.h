/* Turning bytes that nobody vouches for into text that is safe to show. */
#pragma once

#include "base/arena.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Appends to the string in `text`, as much as fits. */
void text_append(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
void text_append_list(char *text, size_t size, const char *format, va_list args) PRINTF_LIKE(3, 0);

/* Formats into `text`, as much as fits, and returns it. Keeps errno. */
char *text_format(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same into `size` new bytes, which last until the end of the enclosing block. */
#define FORMAT(size, ...) text_format((char[size]){""}, size, __VA_ARGS__)

/* A path that leads to just what the descriptor is open on. */
#define FD_PATH(fd) FORMAT(32, "/proc/self/fd/%d", fd)

/* Overwrites each of the secrets with stars, whatever its case. */
void text_redact(char *text, const struct strings *secrets);

/* FNV-1a. */
uint32_t text_hash(const char *text);

bool text_starts_with(const char *text, const char *prefix);

/* The length of the well-formed UTF-8 character at `data`, or 0 if there is none. */
size_t character_decode(const char *data, size_t size, uint32_t *character);

/* Writes at most 4 bytes and returns their number. */
size_t character_encode(uint32_t character, char *data);

/* Whether a terminal could take the character for a command, or reorder text by it. */
bool steers_display(uint32_t character);

/* Prints `text` with \xNN for each byte that could steer a terminal or is not UTF-8. */
void print_escaped(FILE *out, const char *text);

struct quoted {
    char text[PATH_MAX];
};

/* `word` as it would be typed to a shell, for hints. Use `shell_quote(word).text` in place. */
struct quoted shell_quote(const char *word);

/* Finds the likeliest meaning of a mistyped word: zero it, set `word`, offer each candidate. */
struct suggestion {
    const char *word;
    const char *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
