#include "workspace/git/directory.h"

/*
 * Git (is_git_directory in setup.c) wants a valid HEAD, and "objects" and "refs" either beside it
 * or where "commondir" points. Contents and types are ignored here, and a missing "refs" is too,
 * because a command can put those right later without touching a protected file.
 */
enum git_directory_match git_directory_match(bool (*has)(const void *directory, const char *name),
                                             const void *directory)
{
    if (!has(directory, "HEAD"))
        return GIT_DIRECTORY_NO;
    if (has(directory, "objects"))
        return has(directory, "refs") ? GIT_DIRECTORY_COMPLETE : GIT_DIRECTORY_POSSIBLE;
    return has(directory, "commondir") ? GIT_DIRECTORY_POSSIBLE : GIT_DIRECTORY_NO;
}
