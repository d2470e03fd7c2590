/* Numbers as people write them. Each returns -1 if the text is malformed or out of range. */
#pragma once

#include "base/macros.h"

#include <stddef.h>
#include <stdint.h>

/* These two set errno: ERANGE for too much, else EINVAL. */

/* "500ms", "1.5m", "1h30m", "2d", or bare seconds; at most a year. Rounds up to milliseconds. */
int parse_duration(const char *text, uint64_t *milliseconds) MUST_CHECK;

/* "64K", "512Mi", "1.5GiB", "2GB" (all powers of 1024), or bare bytes; at most 1024T. */
int parse_size(const char *text, uint64_t *bytes) MUST_CHECK;

/* "0.5" or "2", from 0.01, which is the least that the kernel can give, to 65536. */
int parse_cores(const char *text, uint64_t *thousandths) MUST_CHECK;

/* Decimal digits alone. */
int parse_whole(const char *text, uint64_t max, uint64_t *value) MUST_CHECK;
/* The same for `length` bytes, where none at all are 0. */
int parse_digits(const char *text, size_t length, uint64_t max, uint64_t *value) MUST_CHECK;

/* Milliseconds on a clock that only moves forward, suspend included. */
double clock_ms(void);
