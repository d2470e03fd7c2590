#include "cli/report.h"

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

/* The caller's descriptor that the path stands for, or -1. Sockets cannot be opened by name. */
static int named_descriptor(const char *path)
{
    uint64_t fd;

    if (strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0)
        return strcmp(path, "/dev/stdout") == 0 ? STDOUT_FILENO : STDERR_FILENO;
    if (!text_starts_with(path, "/dev/fd/") && !text_starts_with(path, "/proc/self/fd/"))
        return -1;
    return parse_whole(strrchr(path, '/') + 1, INT_MAX, &fd) < 0 ? -1 : (int)fd;
}

/* Removes whatever stands at the name, and returns its directory, reached through no link. */
static int clear_place(const struct output_place *place)
{
    OWNED_FD int dir =
        open_resolved(AT_FDCWD, place->directory, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);

    if (dir < 0 || (unlinkat(dir, place->name, 0) < 0 && errno != ENOENT) ||
        faccessat(dir, ".", W_OK, AT_EACCESS) < 0)
        return -1;
    return fd_take(&dir);
}

int report_prepare(struct report *report, const char *path, struct policy *policy,
                   const struct host *host, struct error *err)
{
    int descriptor = named_descriptor(path);
    OWNED_FD int dir = -1;

    *report = (struct report){.fd = -1};
    if (!*path)
        return fail(err, E_USAGE, "--report: the path is empty");
    if (descriptor < 0 &&
        plan_locate_output(&report->place, &policy->arena, policy, host, path, err) < 0)
        return fail_context(err, "--report");
    if (descriptor >= 0)
        report->fd = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    else if (report->place.exposed)
        dir = clear_place(&report->place);
    else
        report->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    if (report->fd < 0 && dir < 0)
        return fail_errno(err, E_REPORT_FAILED, "cannot create the report %s", path);
    report->path = path;
    return 0;
}

static int create_anew(const struct output_place *place)
{
    OWNED_FD int dir = clear_place(place);

    return dir < 0 ? -1 : openat(dir, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

int report_write(struct report *report, const struct result *result, struct error *err)
{
    OWNED_JSON json_t *object = result_to_json(result, false);
    OWNED_FD int fd = report->place.exposed ? create_anew(&report->place) : fd_take(&report->fd);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (file) {
        fd = -1;
        int printed = json_print_line(file, object);
        if (fclose(file) == 0 && printed == 0)
            return 0;
    }
    return fail_errno(err, E_REPORT_FAILED, "cannot write the report %s", report->path);
}
