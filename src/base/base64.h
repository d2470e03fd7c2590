/* Base64 with padding (RFC 4648, section 4). */
#pragma once

#include "base/macros.h"

#include <stddef.h>
#include <sys/types.h>

/* A string for the caller to free, or NULL when memory runs out. */
char *base64_encode(const char *data, size_t size) MUST_CHECK;

/* Writes at most strlen(text) bytes and returns their number, or -1 if `text` is malformed. */
ssize_t base64_decode(const char *text, char *data) MUST_CHECK;
