#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Runs `release` on the variable's address when it goes out of scope. */
#define SCOPED(release) __attribute__((cleanup(release)))
