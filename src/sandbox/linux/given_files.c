#include "sandbox/linux/given_files.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)32 << 10)
#define MAX_LINKS 40

struct header {
    size_t size;
    int mode;
};

void given_files_pack(struct bundle *bundle, const struct given_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct header header = {files->items[i].content.size, files->items[i].mode};
        bundle_add(bundle, &header, sizeof(header));
        bundle_add_text(bundle, files->items[i].path);
    }
}

int given_files_send(struct given_files *files, size_t *done, int channel)
{
    for (; files->count > 0; files->items++, files->count--, *done = 0) {
        for (struct span content = files->items->content; *done < content.size;) {
            size_t piece = MIN(content.size - *done, PIECE_SIZE);
            if (message_send(channel, content.data + *done, piece, NULL, MSG_DONTWAIT) < 0)
                return -1;
            *done += piece;
        }
    }
    return 0;
}

/* Where one cannot be made, this fails with the cause, which opening the file would not give. */
static int make_parents(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        if (mkdir(FORMAT(PATH_MAX, "%.*s", (int)(slash - path), path), 0777) < 0 && errno != EEXIST)
            return -1;
    return 0;
}

/* By their text: the kernel would follow /proc/self/exe to pinfold itself, outside the sandbox. */
static int follow_links(char path[PATH_MAX])
{
    char target[PATH_MAX];

    for (int links = 0; read_link(AT_FDCWD, path, target) == 0; links++) {
        size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(path) - path);
        errno = links == MAX_LINKS ? ELOOP : ENAMETOOLONG;
        if (links == MAX_LINKS || kept + strlen(target) >= PATH_MAX)
            return -1;
        text_format(path + kept, PATH_MAX - kept, "%s", target);
    }
    return 0;
}

/* It looks before it opens, so as to wake no device or reader of a pipe, and again afterwards. */
static int open_plain(const char *named, int mode, struct error *err)
{
    char *path = FORMAT(PATH_MAX, "%s", named);
    OWNED_FD int fd = -1;
    struct stat status;

    if (make_parents(path) < 0 || follow_links(path) < 0)
        return fail_errno(err, E_FILE_NOT_WRITTEN, "cannot write %s", named);
    bool is_special = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (!is_special &&
        (fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                   mode < 0 ? 0666 : 0600)) < 0)
        return fail_errno(err, E_FILE_NOT_WRITTEN, "cannot write %s", named);
    if (is_special || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || fd_is_kernel_file(fd))
        return fail(err, E_FILE_NOT_WRITTEN, "cannot write %s: it is not a regular file", named);
    return fd_take(&fd);
}

static int fill(int fd, struct header header, int channel)
{
    char piece[PIECE_SIZE];

    if (ftruncate(fd, 0) < 0)
        return -1;
    while (header.size > 0) {
        ssize_t size = message_receive(channel, piece, MIN(header.size, PIECE_SIZE), NULL, 0);
        if (size < 0 || write_all(fd, piece, (size_t)size) < 0)
            return -1;
        header.size -= (size_t)size;
    }
    return header.mode < 0 ? 0 : fchmod(fd, (mode_t)header.mode);
}

int given_files_write(struct bundle *bundle, int channel, struct error *err)
{
    while (bundle->done < bundle->size) {
        const struct header *header = bundle_take(bundle, NULL);
        const char *path = bundle_take(bundle, NULL);
        OWNED_FD int fd = open_plain(path, header->mode, err);
        if (fd < 0)
            return -1;
        if (fill(fd, *header, channel) < 0)
            return fail_errno(err, E_FILE_NOT_WRITTEN, "cannot write %s", path);
    }
    return 0;
}
