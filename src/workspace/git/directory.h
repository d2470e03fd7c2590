/* Which directories git takes for git directories, and so obeys. */
#pragma once

#include <stdbool.h>

enum git_directory_match {
    GIT_DIRECTORY_NO,
    GIT_DIRECTORY_POSSIBLE, /* enough to protect what is in it */
    GIT_DIRECTORY_COMPLETE, /* a whole repository: needed to grant it, or to skip a part of it */
};

/* `has` says whether `directory` has an entry of this name, of whatever type. */
enum git_directory_match git_directory_match(bool (*has)(const void *directory, const char *name),
                                             const void *directory);
