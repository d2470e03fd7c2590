#include "workspace/quarantine.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

/* A command can take these names first, so later ones are random. */
#define NUMBERED_NAMES 9
#define MAX_TRIES 16
#define MAX_KEPT_NAME (NAME_MAX - 32)

int quarantine_move(const char *path, char moved[PATH_MAX])
{
    char *parent = FORMAT(PATH_MAX, "%s", path);

    path_cut_name(parent);
    OWNED_FD int dir = open_resolved(AT_FDCWD, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    for (unsigned tries = 1; dir >= 0 && tries <= MAX_TRIES; tries++) {
        unsigned number = tries;
        if (tries > NUMBERED_NAMES && getrandom(&number, sizeof(number), 0) < 0)
            return -1;
        const char *name = FORMAT(NAME_MAX + 1, "%.*s.quarantined%s", MAX_KEPT_NAME,
                                  path_name(path), tries > 1 ? FORMAT(16, "-%u", number) : "");
        if (renameat2(dir, path_name(path), dir, name, RENAME_NOREPLACE) == 0) {
            text_format(moved, PATH_MAX, "%s/%s", parent[1] ? parent : "", name);
            return 0;
        }
        if (errno != EEXIST)
            return -1;
    }
    return -1;
}

int quarantine_force(const char *path, char moved[PATH_MAX])
{
    char *parent = FORMAT(PATH_MAX, "%s", path);
    struct stat status;

    if (quarantine_move(path, moved) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    path_cut_name(parent);
    OWNED_FD int dir = open_resolved(AT_FDCWD, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (dir < 0 || fstat(dir, &status) < 0 || chmod(FD_PATH(dir), status.st_mode | S_IRWXU) < 0)
        return -1;
    int outcome = quarantine_move(path, moved);
    (void)chmod(FD_PATH(dir), status.st_mode);
    return outcome;
}
