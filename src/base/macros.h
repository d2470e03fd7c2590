#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* The descriptor that init keeps for the sanitizers' reports; other builds keep none. */
#ifdef __SANITIZE_ADDRESS__
#define SANITIZER_FD 2
#else
#define SANITIZER_FD (-1)
#endif

/* Runs `release` on the variable's address when it goes out of scope. */
#define SCOPED(release) __attribute__((cleanup(release)))
