#include "workspace/stage/access.h"

#include "base/io.h"
#include "base/message.h"
#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

/* The ACL goes its own way. The others vouch for the old content, or give it privileges. */
static const char *const NOT_COPIED[] = {ACL, "security.capability", "security.ima", "security.evm",
                                         NULL};

static bool is_absent(void)
{
    return errno == ENODATA || errno == EOPNOTSUPP;
}

/* Where `from` lacks it, `to` loses it: it may have inherited one from its directory. */
static int copy_attribute(int from, int to, const char *name)
{
    char value[XATTR_SIZE_MAX];
    ssize_t size = getxattr(FD_PATH(from), name, value, sizeof(value));

    if (size >= 0)
        return fsetxattr(to, name, value, (size_t)size, 0);
    return is_absent() && (fremovexattr(to, name) == 0 || is_absent()) ? 0 : -1;
}

static int copy_owner(int from, int to)
{
    struct stat old;
    struct stat fresh;

    if (fstat(from, &old) < 0 || fstat(to, &fresh) < 0)
        return -1;
    if (old.st_uid == fresh.st_uid && old.st_gid == fresh.st_gid)
        return 0;
    /* Only root can give a file away, and its maker gains nothing by keeping it. */
    if (fchown(to, old.st_uid, old.st_gid) == 0)
        return 0;
    return errno == EPERM ? fchown(to, (uid_t)-1, old.st_gid) : -1;
}

static void serve(int socket)
{
    struct fd_list fds = {0};
    char with_owner;

    while (message_receive(socket, &with_owner, 1, &fds, 0) == 1 && fds.count == 2) {
        bool failed = (with_owner && copy_owner(fds.items[0], fds.items[1]) < 0) ||
                      copy_attribute(fds.items[0], fds.items[1], ACL) < 0 ||
                      copy_attribute(fds.items[0], fds.items[1], DEFAULT_ACL) < 0;
        int cause = failed ? errno : 0;
        fd_list_close(&fds);
        if (message_send(socket, &cause, sizeof(cause), NULL, 0) < 0)
            return;
    }
}

int access_start(struct child *child, struct error *err)
{
    pid_t pid = child_start(child, 0);

    if (pid == 0) {
        serve(child->socket);
        _exit(0);
    }
    return pid < 0 ? fail_setup(err, "cannot start the process that sets files' groups") : 0;
}

void access_stop(struct child *child)
{
    fd_close(&child->socket);
    if (child->pid > 0)
        child_reap(child, NULL);
    child_close(child);
}

static int ask(int access, int from, int to, bool with_owner)
{
    char request = (char)with_owner;
    int cause = 0;

    if (message_send(access, &request, 1, FD_LIST(from, to), 0) < 0 ||
        message_receive(access, &cause, sizeof(cause), NULL, 0) < 0)
        return -1;
    errno = cause;
    return cause ? -1 : 0;
}

int access_copy_all(int access, int from, int to)
{
    char names[XATTR_LIST_MAX];
    ssize_t size = listxattr(FD_PATH(from), names, sizeof(names));

    if (size < 0 && !is_absent())
        return -1;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (names_contain(NOT_COPIED, name) || copy_attribute(from, to, name) == 0)
            continue;
        /* A security module may keep the choice of a label to itself. */
        if (!text_starts_with(name, "security.") ||
            (errno != EPERM && errno != EACCES && errno != EOPNOTSUPP))
            return -1;
    }
    return ask(access, from, to, true);
}

static bool may_have_acl(int fd)
{
    return fgetxattr(fd, ACL, NULL, 0) >= 0 || !is_absent() ||
           fgetxattr(fd, DEFAULT_ACL, NULL, 0) >= 0 || !is_absent();
}

int access_copy_new(int access, int from, int to, bool was_moved)
{
    return was_moved || may_have_acl(from) || may_have_acl(to) ? ask(access, from, to, was_moved)
                                                               : 0;
}
