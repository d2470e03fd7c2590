/* Follows a path through the host as the kernel would, and records the links in it. */
#pragma once

#include "base/host.h"

/* A link that was followed, or a directory that was entered and left again by "..". */
struct hop {
    const char *path;
    const char *target; /* NULL for a directory */
    struct node node;
};

struct resolution {
    int cause;          /* 0, or the errno that ended the walk */
    const char *path;   /* clean and free of links: the end, or the last directory reached */
    struct node node;   /* of `path` */
    const char *wanted; /* `path`, and after it whatever could not be walked */
    struct hop *hops;
    size_t hop_count;
};

/* `path` is absolute. Fails only when memory runs out; a path that leads nowhere sets `cause`. */
int resolve(const struct host *host, struct arena *arena, const char *path,
            struct resolution *result, struct error *err) MUST_CHECK;

/* Whether the walk ended because nothing is there, as against not being able to look. */
bool resolution_is_missing(const struct resolution *result);
