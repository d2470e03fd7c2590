/* Where Linux systems keep things. */
#include "plan/system_paths.h"

#include "base/path.h"
#include "plan/planner.h"

#include <string.h>

/* clang-format off */
static const char *const SYSTEM_TREES[] = {
    "/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/proc",
    "/sbin", "/sys", "/usr", NULL,
};

/* Projects do live below these, but nobody's project is one of them. */
static const char *const SHARED_DIRECTORIES[] = {
    "/", "/dev/shm", "/home", "/media", "/mnt", "/opt", "/run", "/run/user", "/srv", "/tmp",
    "/var", "/var/cache", "/var/home", "/var/lib", "/var/log", "/var/spool", "/var/tmp", NULL,
};

static const char *const PROJECTS_IN_SYSTEM_TREES[] = {
    "/dev/shm", "/usr/app", "/usr/home", "/usr/local/src", "/usr/src", NULL,
};

static const char *const REPLACED[] = {"/dev", "/proc", "/run", "/tmp", NULL};
/* clang-format on */

static const char *find_tree(const char *const *trees, const char *path)
{
    while (*trees && !path_within(path, *trees))
        trees++;
    return *trees;
}

static bool is_listed(const char *const *paths, const char *path)
{
    while (*paths && strcmp(path, *paths) != 0)
        paths++;
    return *paths != NULL;
}

bool is_shared_directory(const char *path)
{
    return is_listed(SHARED_DIRECTORIES, path) || is_listed(SYSTEM_TREES, path);
}

bool is_system_directory(const char *path)
{
    if (is_shared_directory(path))
        return true;
    return find_tree(SYSTEM_TREES, path) && !find_tree(PROJECTS_IN_SYSTEM_TREES, path);
}

/* Whether the path lies in a tree of which every sandbox has its own. */
bool is_replaced_inside(const char *path)
{
    return find_tree(REPLACED, path) != NULL;
}
