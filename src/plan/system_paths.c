/* Where Linux systems keep things. */
#include "plan/system_paths.h"

#include "plan/planner.h"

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

bool is_shared_directory(const char *path)
{
    return names_contain(SHARED_DIRECTORIES, path) || names_contain(SYSTEM_TREES, path);
}

bool is_system_directory(const char *path)
{
    if (is_shared_directory(path))
        return true;
    return names_cover(SYSTEM_TREES, path) && !names_cover(PROJECTS_IN_SYSTEM_TREES, path);
}

/* Whether the path lies in a tree of which every sandbox has its own. */
bool is_replaced_inside(const char *path)
{
    return names_cover(REPLACED, path);
}
