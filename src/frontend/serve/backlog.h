/* The requests that wait for their turn. They are read ahead so that they can be cancelled. */
#pragma once

#include "base/buffer.h"

struct waiting {
    struct waiting *next;
    struct span line;
    char id[];
};

struct backlog {
    struct waiting *first;
    size_t count;
    size_t bytes;
};

bool backlog_is_full(const struct backlog *backlog);
bool backlog_has(const struct backlog *backlog, const char *id);

/* Copies both. Fails when memory runs out. */
int backlog_add(struct backlog *backlog, const char *id, struct span line) MUST_CHECK;

/* Returns whether it was there. */
bool backlog_remove(struct backlog *backlog, const char *id);

void backlog_release(struct backlog *backlog);
