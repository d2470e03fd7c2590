#include "frontend/serve/backlog.h"

#include "base/io.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define BLOCK 4096

void backlog_init(struct backlog *backlog, size_t most)
{
    *backlog = (struct backlog){.most = most, .file = -1};
    TAILQ_INIT(&backlog->queue);
}

/* Ids stay in memory, whatever becomes of their lines. */
bool backlog_is_full(const struct backlog *backlog)
{
    return backlog->count >= backlog->most || backlog->in_file >= BACKLOG_FILE ||
           backlog->in_memory >= (backlog->has_overflowed ? BACKLOG_MEMORY : 2 * BACKLOG_MEMORY);
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp(((const struct waiting *)left)->id, ((const struct waiting *)right)->id);
}

/* Returns where it put the line, or -1. To write past RLIMIT_FSIZE would kill the server. */
static off_t spill(struct backlog *backlog, struct span line)
{
    const char *directory = getenv("TMPDIR");
    off_t offset = backlog->end;
    struct rlimit limit;

    if (backlog->file < 0)
        backlog->file = open(directory && directory[0] ? directory : "/var/tmp",
                             O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    backlog->has_overflowed = backlog->file < 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0 ||
                              (rlim_t)offset + line.size > limit.rlim_cur ||
                              lseek(backlog->file, offset, SEEK_SET) < 0 ||
                              write_all(backlog->file, line.data, line.size) < 0;
    if (backlog->has_overflowed)
        return -1;
    backlog->end += (off_t)line.size;
    backlog->in_file += line.size;
    return offset;
}

static size_t measure(const char *id, size_t size, off_t offset)
{
    return sizeof(struct waiting) + strlen(id) + 1 + (offset < 0 ? size : 0);
}

struct waiting *backlog_add(struct backlog *backlog, const char *id, struct span line)
{
    off_t offset = backlog->in_memory + line.size > BACKLOG_MEMORY ? spill(backlog, line) : -1;
    OWNED_MEMORY struct waiting *waiting = malloc(measure(id, line.size, offset));

    if (waiting) {
        *waiting = (struct waiting){waiting->bytes, .size = line.size, .offset = offset};
        memcpy(stpcpy(waiting->bytes, id) + 1, line.data, offset < 0 ? line.size : 0);
    }
    if (!waiting || !tsearch(waiting, &backlog->by_id, compare_ids)) {
        backlog->in_file -= offset < 0 ? 0 : line.size;
        return NULL;
    }
    struct waiting *added = waiting;
    waiting = NULL;
    TAILQ_INSERT_TAIL(&backlog->queue, added, link);
    backlog->count++;
    backlog->in_memory += measure(id, line.size, offset);
    return added;
}

struct waiting *backlog_find(const struct backlog *backlog, const char *id)
{
    struct waiting **found = tfind(&(struct waiting){id}, &backlog->by_id, compare_ids);

    return found ? *found : NULL;
}

char *backlog_read(const struct backlog *backlog, const struct waiting *waiting)
{
    char *line = malloc(waiting->size);

    if (line && waiting->offset < 0)
        return memcpy(line, waiting->id + strlen(waiting->id) + 1, waiting->size);
    if (line &&
        pread(backlog->file, line, waiting->size, waiting->offset) == (ssize_t)waiting->size)
        return line;
    free(line);
    return NULL;
}

/* Behind the oldest request, all of the file is spent. */
static void free_space(struct backlog *backlog, const struct waiting *waiting)
{
    off_t start =
        waiting == TAILQ_FIRST(&backlog->queue) ? waiting->offset / BLOCK * BLOCK : waiting->offset;

    backlog->in_file -= waiting->size;
    if (backlog->in_file > 0) {
        (void)!fallocate(backlog->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
                         waiting->offset + (off_t)waiting->size - start);
        return;
    }
    fd_close(&backlog->file);
    backlog->end = 0;
}

void backlog_remove(struct backlog *backlog, struct waiting *waiting)
{
    if (waiting->offset >= 0)
        free_space(backlog, waiting);
    tdelete(waiting, &backlog->by_id, compare_ids);
    TAILQ_REMOVE(&backlog->queue, waiting, link);
    backlog->count--;
    backlog->in_memory -= measure(waiting->id, waiting->size, waiting->offset);
    free(waiting);
}

void backlog_release(struct backlog *backlog)
{
    tdestroy(backlog->by_id, free);
    fd_close(&backlog->file);
}
