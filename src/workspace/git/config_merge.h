/* A three-way merge of git's configuration, which takes only harmless changes. It does no I/O. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum git_config_side {
    GIT_CONFIG_BASE,    /* what the command was given */
    GIT_CONFIG_COMMAND, /* what it left */
    GIT_CONFIG_HOST,    /* what the host has now */
    GIT_CONFIG_SIDES,
};

struct git_merge {
    /* The caller's: whether a new remote may be this path, whose hooks a push would run. */
    bool (*trusts_path)(const void *context, const char *path);
    const void *context;

    struct span text;        /* the host's, with the changes; `data` is NULL if there are none */
    struct strings refused;  /* keys whose change is not known to be harmless */
    struct strings outdated; /* keys that the host has changed too */
    struct strings urls;     /* "KEY to URL", for each remote that was added */
};

/* Returns why nothing can be merged, or NULL. The results start zeroed, and are in `arena`. */
const char *git_config_merge(const struct span texts[GIT_CONFIG_SIDES], struct arena *arena,
                             struct git_merge *merge) MUST_CHECK;
