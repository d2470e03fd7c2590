/* The directory that plan/etc_copy.c describes, kept in the cache under a hash of that description.
 */
#pragma once

#include "sandbox/spec.h"

/* Finds it or makes it. `copy->path` stays NULL if neither can be done. */
void etc_copy_find(struct plan *plan, int cache, struct checked_directory *copy);
