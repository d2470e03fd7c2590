/*
 * The cgroup directories that pinfold makes. A run holds a lock on each of its own, which the
 * kernel drops however the run ends: that is how a stale one is told from a live one.
 */
#pragma once

#include "base/macros.h"

#include <stdbool.h>

#define DIRECTORY_PREFIX "pinfold-"
#define DIRECTORY_DIGITS 16

struct directory_name {
    char text[sizeof(DIRECTORY_PREFIX) + DIRECTORY_DIGITS];
};

struct directory {
    int fd; /* -1 if there is none */
    struct directory_name name;
};

/* Failures return -1 and set errno. */
int directory_name_make(struct directory_name *name) MUST_CHECK;
int directory_make(struct directory *directory, int parent) MUST_CHECK;

/* Whether `name` is one that directory_name_make could give, followed by `suffix`. */
bool directory_name_is_ours(const char *name, const char *suffix);

void directory_remove(struct directory *directory, int parent);

/* Removes those of this user's that are empty and that no run holds. */
void directory_sweep(int parent);
