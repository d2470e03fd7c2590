#include "runtime/event_file.h"

#include "base/text.h"
#include "base/units.h"
#include "plan/plan.h"
#include "runtime/timed_io.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define BATCHES_PER_TURN 64
#define LAST_CHANCE_MS 250
/* What a stalled reader finds in the end, after the number of those that were dropped. */
#define LAST_EVENTS 8
#define LAST_ROOM ((LAST_EVENTS + 8) * EVENT_MAX_SIZE)

/* Nothing that pinfold inherited is close-on-exec, and all that it opens is. */
static int copy_descriptor(int fd)
{
    errno = EBADF;
    if (fcntl(fd, F_GETFD) != 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return -1;
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

/* A FIFO is opened to read too, so that it needs no reader yet, and keeps lines for a late one. */
static int open_file(int dir, const char *path, int flags)
{
    struct stat status;
    bool is_fifo = fstatat(dir, path, &status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
                   S_ISFIFO(status.st_mode);

    if (!is_fifo && (flags & O_EXCL) && unlinkat(dir, path, 0) < 0 && errno != ENOENT)
        return -1;
    flags = is_fifo ? O_RDWR | (flags & O_NOFOLLOW) : O_WRONLY | O_CREAT | flags;
    return openat(dir, path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
}

/* Where commands can write, the name may be a link of either kind, so the file is made anew. */
static int open_place(const char *path, const struct output_place *place)
{
    if (!place->exposed)
        return open_file(AT_FDCWD, path, 0);
    OWNED_FD int dir =
        open_resolved(AT_FDCWD, place->directory, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    return dir < 0 ? -1 : open_file(dir, place->name, O_EXCL | O_NOFOLLOW);
}

static bool is_open_on(int fd, const struct stat *file)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

/* A terminal is for a person to look at, and may show both. */
static int refuse_shared(const struct stat *file, const struct policy *policy, bool shares_streams,
                         struct error *err)
{
    size_t streams = shares_streams ? 3 : 1;

    for (size_t i = 0; i < streams + policy->keep_fds.count && !S_ISCHR(file->st_mode); i++) {
        int fd = i < streams ? (int)i : policy->keep_fds.items[i - streams];
        if (!is_open_on(fd, file))
            continue;
        error_set(err, E_USAGE,
                  "the command gets that file as descriptor %d, and could forge events", fd);
        return fail_hint(err, "use another, as in --events /dev/fd/9 9>FILE");
    }
    if (S_ISREG(file->st_mode) && file->st_nlink > 1)
        return fail(err, E_USAGE, "the file has another name, by which a command might alter it");
    return 0;
}

static int note_path(int fd, const struct stat *file, struct policy *policy, struct error *err)
{
    char path[PATH_MAX];

    if (!(S_ISREG(file->st_mode) || S_ISFIFO(file->st_mode)) || file->st_nlink == 0)
        return 0;
    if (read_link(AT_FDCWD, FD_PATH(fd), path) < 0)
        return fail_errno(err, E_REPORT_FAILED, "cannot tell where the file is");
    return path[0] == '/' && !(policy->events = arena_copy(&policy->arena, path)) ? fail_memory(err)
                                                                                  : 0;
}

int event_file_open(struct event_file *file, const struct events *events, const char *path,
                    struct policy *policy, const struct host *host, bool shares_streams,
                    struct error *err)
{
    int descriptor = fd_named_by(path);
    struct output_place place;
    struct stat status;

    if (!*path)
        return fail(err, E_USAGE, "--events: the path is empty");
    if (descriptor < 0 && plan_locate_output(&place, path, &policy->arena, policy, host, err) < 0)
        return fail_context(err, "--events");
    OWNED_FD int fd = descriptor < 0 ? open_place(path, &place) : copy_descriptor(descriptor);
    if (fd < 0 || fstat(fd, &status) < 0 || timed_io_prepare() < 0 ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR || signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
        return fail_errno(err, E_REPORT_FAILED, "cannot open %s for the events", path);
    if (refuse_shared(&status, policy, shares_streams, err) < 0 ||
        note_path(fd, &status, policy, err) < 0)
        return fail_context(err, "--events %s", path);
    if (descriptor < 0 && S_ISREG(status.st_mode) && ftruncate(fd, 0) < 0)
        return fail_errno(err, E_REPORT_FAILED, "cannot empty %s", path);
    *file = (struct event_file){events, .fd = fd_take(&fd), S_ISREG(status.st_mode)};
    return 0;
}

static bool has_work(const struct event_file *file)
{
    if (!file->events || file->failure)
        return false;
    return file->batch_done < file->batch_size ||
           (file->cursor.passed < file->events->count && file->written < EVENT_FILE_MAX_BYTES);
}

static bool add_line(struct event_file *file, const char *line)
{
    size_t length = line ? strlen(line) : 0;

    if (!line || file->batch_size + length >= sizeof(file->batch))
        return false;
    *(char *)mempcpy(file->batch + file->batch_size, line, length) = '\n';
    file->batch_size += length + 1;
    return true;
}

/* Passes over all up to `skipped`, if that lies ahead. */
static void fill_batch(struct event_file *file, uint64_t skipped)
{
    struct event_cursor cursor = file->cursor;

    file->batch_size = file->batch_done = 0;
    while (add_line(file, cursor.passed < skipped ? events_skip(&cursor, skipped)
                                                  : events_next(file->events, &cursor)))
        file->cursor.passed = cursor.passed;
}

/* A full disk may have taken half a line. */
static void give_up(struct event_file *file)
{
    const char *end = memrchr(file->batch, '\n', file->batch_done);
    off_t torn = file->batch + file->batch_done - (end ? end + 1 : file->batch);

    file->failure = errno;
    if (file->is_regular && torn > 0)
        (void)!ftruncate(file->fd, lseek(file->fd, 0, SEEK_CUR) - torn);
}

/* Returns whether the file took something. */
static bool write_batch(struct event_file *file, uint64_t skipped, int patience_ms)
{
    if (!has_work(file) || fd_wait(file->fd, POLLOUT, patience_ms) <= 0)
        return false;
    if (file->batch_done == file->batch_size)
        fill_batch(file, skipped);
    ssize_t size =
        timed_write(file->fd, file->batch + file->batch_done, file->batch_size - file->batch_done);
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        give_up(file);
    if (size <= 0)
        return false;
    file->batch_done += (size_t)size;
    file->written += file->is_regular ? (size_t)size : 0;
    return true;
}

void event_file_watch(struct event_file *file, struct loop *loop)
{
    loop_watch(loop, has_work(file) ? file->fd : -1, POLLOUT, &file->ready);
}

void event_file_serve(struct event_file *file)
{
    for (int i = 0; i < BATCHES_PER_TURN && write_batch(file, 0, 0); i++)
        continue;
}

/* A pipe or a socket that is full can be made larger. Each call fails on the other. */
static void write_last_events(struct event_file *file)
{
    uint64_t count = file->events->count;
    int size = fcntl(file->fd, F_GETPIPE_SZ);

    if (size > 0)
        (void)fcntl(file->fd, F_SETPIPE_SZ, size + LAST_ROOM);
    else
        (void)setsockopt(file->fd, SOL_SOCKET, SO_SNDBUF, &(int){INT_MAX / 2}, sizeof(int));
    while (write_batch(file, count > LAST_EVENTS ? count - LAST_EVENTS : 0, 0))
        continue;
}

int event_file_close(struct event_file *file, struct error *err)
{
    double deadline = clock_ms() + LAST_CHANCE_MS;

    if (!file->events)
        return 0;
    file->written = 0;
    while (has_work(file) && (file->is_regular || clock_ms() < deadline))
        write_batch(file, 0, 10);
    if (has_work(file))
        write_last_events(file);
    fd_close(&file->fd);
    file->events = NULL;
    errno = file->failure;
    return errno && errno != EPIPE && errno != ECONNRESET
               ? fail_errno(err, E_REPORT_FAILED, "cannot write the events")
               : 0;
}
