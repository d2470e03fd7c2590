#include "workspace/stage/cursor.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int cursor_start(struct cursor *cursor, int top)
{
    OWNED_FD int dir = top;
    struct stat status;

    if (dir < 0 || fstat(dir, &status) < 0)
        return -1;
    fd_close(&cursor->dir);
    cursor->dir = fd_take(&dir);
    cursor->path[0] = '\0';
    cursor->depth = 0;
    cursor->device = status.st_dev;
    cursor->inodes[0] = status.st_ino;
    return 0;
}

/* ".." leads out of the tree once the directory has been moved there. */
static int go_up(struct cursor *cursor)
{
    OWNED_FD int dir = openat(cursor->dir, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    fd_close(&cursor->dir);
    if (dir < 0 || fstat(dir, &status) < 0 || status.st_dev != cursor->device ||
        status.st_ino != cursor->inodes[--cursor->depth]) {
        errno = ESTALE;
        return -1;
    }
    cursor->dir = fd_take(&dir);
    char *slash = memrchr(cursor->path, '/', strlen(cursor->path) - 1);
    *(slash ? slash + 1 : cursor->path) = '\0';
    return 0;
}

static int go_down(struct cursor *cursor, const char *name)
{
    OWNED_FD int dir = file_open(cursor->dir, name, O_PATH | O_DIRECTORY);
    struct stat status;

    if (dir < 0 || fstat(dir, &status) < 0)
        return -1;
    fd_close(&cursor->dir);
    cursor->dir = fd_take(&dir);
    cursor->inodes[++cursor->depth] = status.st_ino;
    text_append(cursor->path, sizeof(cursor->path), "%s/", name);
    return 0;
}

int cursor_move(struct cursor *cursor, const char *path)
{
    const char *target = strcmp(path, ".") == 0 ? "" : FORMAT(PATH_MAX, "%s/", path);
    size_t length;

    while (!text_starts_with(target, cursor->path))
        if (go_up(cursor) < 0)
            return -1;
    const char *rest = target + strlen(cursor->path);
    for (const char *name; (name = path_next(&rest, &length));)
        if (go_down(cursor, FORMAT(NAME_MAX + 1, "%.*s", (int)length, name)) < 0)
            return -1;
    return 0;
}
