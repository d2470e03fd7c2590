/* The differences between two texts, as the hunks of a unified diff. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/*
 * The hunks are always right, and the shortest unless finding those would take too long. Fails
 * only when memory runs out.
 */
int lines_print_hunks(struct span old, struct span fresh, FILE *out) MUST_CHECK;
