/* Where Linux systems keep things. */
#include "plan/planner.h"

#include "base/path.h"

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

bool is_system_directory(const char *path)
{
    for (const char *const *shared = SHARED_DIRECTORIES; *shared; shared++)
        if (strcmp(path, *shared) == 0)
            return true;
    return find_tree(SYSTEM_TREES, path) && !find_tree(PROJECTS_IN_SYSTEM_TREES, path);
}

/* Whether the path lies in a tree of which every sandbox has its own. */
bool is_replaced_inside(const char *path)
{
    return find_tree(REPLACED, path) != NULL;
}
