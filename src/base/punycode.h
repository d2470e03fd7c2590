/* The ASCII spelling of an international name (RFC 3492), for telling the user what to write. */
#pragma once

#include "base/macros.h"

#include <stddef.h>

/* Folds the case of Latin-1 letters only, and does not normalise. Fails on what is not UTF-8. */
int punycode_spell(const char *name, char *ascii, size_t size) MUST_CHECK;
