/* Alternatives in a path, as a shell has them: "{a,b}.pem". They can be nested. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define BRACES_MAX_ALTERNATIVES 1024U

/*
 * Fills the empty list with each way to read `text`. Braces without a comma or a partner, or after
 * a backslash, are ordinary characters, so a text without alternatives gives itself.
 */
int braces_expand(const char *text, struct arena *arena, struct strings *alternatives,
                  struct error *err) MUST_CHECK;
