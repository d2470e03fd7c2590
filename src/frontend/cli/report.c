#include "frontend/cli/cli.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

static int remove_file(int dir, const char *name)
{
    return unlinkat(dir, name, 0) < 0 && errno != ENOENT ? -1 : 0;
}

static int open_directory(struct report *report)
{
    OWNED_FD int dir = open_resolved(AT_FDCWD, report->place.directory, O_RDONLY | O_DIRECTORY,
                                     RESOLVE_NO_SYMLINKS);
    struct stat status;

    if (dir < 0 || fstat(dir, &status) < 0 || faccessat(dir, ".", W_OK, AT_EACCESS) < 0 ||
        remove_file(dir, report->place.name) < 0)
        return -1;
    report->mode = status.st_mode & ALLPERMS;
    return fd_take(&dir);
}

int report_prepare(struct report *report, struct policy *policy, const struct host *host,
                   struct error *err)
{
    const char *path = policy->report;
    int descriptor = fd_named_by(path); /* a socket cannot be opened by name */

    *report = (struct report){.fd = -1};
    if (!*path)
        return fail(err, E_USAGE, "--report: the path is empty");
    if (descriptor < 0 &&
        plan_locate_output(&report->place, path, &policy->arena, policy, host, err) < 0)
        return fail_context(err, "--report");
    if (descriptor >= 0)
        report->fd = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    else if (report->place.exposed)
        report->fd = open_directory(report);
    else
        report->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    if (report->fd < 0)
        return fail_errno(err, E_REPORT_FAILED, "cannot create the report %s", path);
    report->path = path;
    return 0;
}

/* The command may have left a link or a report of its own there, and locked the directory. */
static int create_anew(struct report *report)
{
    OWNED_FD int dir = fd_take(&report->fd);
    const char *name = report->place.name;

    if (faccessat(dir, ".", W_OK, AT_EACCESS) < 0 && fchmod(dir, report->mode) < 0)
        return -1;
    if (remove_file(dir, name) < 0 && (errno != EISDIR || unlinkat(dir, name, AT_REMOVEDIR) < 0))
        return -1;
    return openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

int report_write(struct report *report, const struct result *result, struct error *err)
{
    OWNED_JSON json_t *object = result_to_json(result, false);
    OWNED_FD int fd = report->place.exposed ? create_anew(report) : fd_take(&report->fd);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

    if (file) {
        fd = -1;
        int printed = json_print_line(file, object);
        if (fclose(file) == 0 && printed == 0)
            return 0;
    }
    return fail_errno(err, E_REPORT_FAILED, "cannot write the report %s", report->path);
}
