/* Finding the pinfold program. */
#include "frontend/lib/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Joins the two parts in `path`. Sets errno if that names no program. */
static bool is_program(char path[PATH_MAX], const char *start, size_t length, const char *end)
{
    struct stat status;

    errno = ENAMETOOLONG;
    if (length + strlen(end) >= PATH_MAX)
        return false;
    snprintf(path, PATH_MAX, "%.*s%s", (int)length, start, end);
    if (stat(path, &status) < 0)
        return false;
    errno = EACCES;
    return S_ISREG(status.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

int locate_pinfold(const char *bindir, char path[PATH_MAX], struct error *err)
{
    const char *chosen = secure_getenv("PINFOLD_BIN");

    if (chosen && !is_program(path, chosen, strlen(chosen), ""))
        return fail_errno(err, E_PINFOLD_NOT_FOUND, "cannot execute PINFOLD_BIN, \"%s\"", chosen);
    if (chosen || is_program(path, bindir, strlen(bindir), "/pinfold"))
        return 0;
    for (const char *entry = secure_getenv("PATH"); entry && *entry;) {
        size_t length = strcspn(entry, ":");
        /* A relative entry could lead into a workspace, where an earlier command has written. */
        if (entry[0] == '/' && is_program(path, entry, length, "/pinfold"))
            return 0;
        entry += length + (entry[length] == ':');
    }
    return fail(err, E_PINFOLD_NOT_FOUND, "there is no pinfold in %s or on PATH", bindir);
}
