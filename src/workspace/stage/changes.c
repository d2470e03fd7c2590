#include "workspace/stage/changes.h"

const char *change_kind_name(enum change_kind kind)
{
    static const char *const NAMES[] = {
        [CHANGE_ADDED] = "added", [CHANGE_MODIFIED] = "modified", [CHANGE_DELETED] = "deleted"};

    return NAMES[kind];
}
