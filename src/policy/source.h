/* The text of a policy file: its encoding, and the places in it that Jansson does not report. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct source {
    const char *text; /* UTF-8 without a byte-order mark; not terminated */
    size_t size;
};

/* Takes UTF-8, or UTF-16 with a byte-order mark. The result points into `data` or `arena`. */
int source_decode(struct source *source, struct arena *arena, const char *data, size_t size,
                  struct error *err) MUST_CHECK;

/* How many elements and members it has at most, found without building them. */
size_t source_count_values(const struct source *source);

/* One step into a JSON value: the position of a member or element in it, from 0. */
struct source_place {
    size_t steps[4];
    size_t depth;
};

/* The line, from 1, on which the member or element at `place` starts. */
unsigned source_line(const struct source *source, const struct source_place *place);
