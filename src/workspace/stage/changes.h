/* What a run changed, as a result lists it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum change_kind {
    CHANGE_ADDED,
    CHANGE_MODIFIED,
    CHANGE_DELETED,
};

struct change {
    const char *path; /* clean; on the host */
    enum change_kind kind;
    bool is_protected; /* the host may run or obey it */
};

struct changes {
    struct change *items;
    size_t count;
};

const char *change_kind_name(enum change_kind kind);
