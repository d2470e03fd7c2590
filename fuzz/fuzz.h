/* What the libFuzzer targets share. No target opens a socket, or a file that it did not make. */
#pragma once

#include "helpers/egress/authorize.h"

#include <stdlib.h>
#include <string.h>

/* Each target defines this. */
void fuzz(struct span input);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* A string for the caller to free. It ends at the first NUL, so that ASan sees a read past that. */
char *fuzz_text(struct span bytes) MUST_CHECK;

/* The first `size` bytes. */
struct span fuzz_start(struct span bytes, size_t size);

/* Whether the shorter is the start of the longer. */
bool fuzz_agree(struct span left, struct span right);

/* Requires the one spelling that each host has, and that it is read back as the same. */
void fuzz_check_target(const struct target *target);

/* A new authorizer, with fixed rules. */
struct authorizer fuzz_authorizer(void);
void authorizer_release(struct authorizer *authorizer);

/* What those rules allow, worked out without the matcher. A port of 0 asks about any port. */
bool fuzz_is_allowed(const struct target *target);
