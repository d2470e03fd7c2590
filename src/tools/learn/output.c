/* Where the learned policy goes. That may be where earlier commands could plant links. */
#include "tools/learn/proposal.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static bool can_write(const struct output *output)
{
    struct stat status;
    bool is_there = (output->place.exposed ? lstat : stat)(output->path, &status) == 0;

    if (is_there && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return false;
    }
    return eaccess(is_there && !output->place.exposed ? output->path : output->place.directory,
                   W_OK) == 0;
}

int output_prepare(struct output *output, const char *path, struct policy *policy,
                   const struct host *host, struct error *err)
{
    *output = (struct output){.fd = path && strcmp(path, "-") != 0 ? fd_named_by(path) : 1};
    if (output->fd >= 0)
        return fcntl(output->fd, F_GETFD) < 0
                   ? fail_errno(err, E_REPORT_FAILED, "cannot write to descriptor %d", output->fd)
                   : 0;
    if (!path || !*path)
        return fail(err, E_USAGE, "--output: the path is empty");
    output->path = path;
    if (plan_locate_output(&output->place, path, &policy->arena, policy, host, err) < 0)
        return fail_context(err, "--output");
    return can_write(output) ? 0 : fail_errno(err, E_REPORT_FAILED, "cannot write %s", path);
}

static int write_document(int fd, const json_t *document)
{
    OWNED_MEMORY char *text = json_dumps(document, JSON_LINE | JSON_INDENT(2));

    return !text || write_all(fd, text, strlen(text)) < 0 ? -1 : write_all(fd, "\n", 1);
}

/* Whatever has the name is replaced, and never opened. */
static int replace(const struct output_place *place, const json_t *document)
{
    OWNED_FD int dir =
        open_resolved(AT_FDCWD, place->directory, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    uint64_t id;

    if (dir < 0 || getrandom(&id, sizeof(id), 0) < 0)
        return -1;
    const char *name = FORMAT(32, ".pinfold-%016" PRIx64, id);
    OWNED_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return -1;
    if (write_document(fd, document) == 0 && renameat(dir, name, dir, place->name) == 0)
        return 0;
    int cause = errno;
    (void)unlinkat(dir, name, 0);
    errno = cause;
    return -1;
}

static int overwrite(const char *path, const json_t *document)
{
    OWNED_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);

    return fd < 0 ? -1 : write_document(fd, document);
}

int output_write(const struct output *output, const json_t *document, struct error *err)
{
    int outcome = !output->path           ? write_document(output->fd, document)
                  : output->place.exposed ? replace(&output->place, document)
                                          : overwrite(output->path, document);

    return outcome < 0 ? fail_errno(err, E_REPORT_FAILED, "cannot write the learned policy") : 0;
}
