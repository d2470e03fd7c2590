#include "base/path_calls.h"

#include "base/macros.h"

#include <fcntl.h>
#include <sys/syscall.h>

#define CWD (-1)

enum following {
    FOLLOWS,
    STOPS,
    BY_AT_FLAGS,
    BY_OPEN_FLAGS,
};

/* The numbers are those of arguments. The calls are TRACED_CALLS in sandbox/linux/filters/rules.c.
 */
static const struct form {
    int call;
    int dir;
    int path;
    enum want want;
    enum following following;
    int flags;
} FORMS[] = {
    /* clang-format off */
    {SYS_openat, 0, 1, WANT_READ, BY_OPEN_FLAGS, 2},
    {SYS_newfstatat, 0, 1, WANT_LOOK, BY_AT_FLAGS, 3},
    {SYS_statx, 0, 1, WANT_LOOK, BY_AT_FLAGS, 2},
    {SYS_faccessat, 0, 1, WANT_LOOK, FOLLOWS},
    {SYS_faccessat2, 0, 1, WANT_LOOK, BY_AT_FLAGS, 3},
    {SYS_readlinkat, 0, 1, WANT_LOOK, STOPS},
    {SYS_chdir, CWD, 0, WANT_READ, FOLLOWS},
    {SYS_execve, CWD, 0, WANT_EXECUTE, FOLLOWS},
    {SYS_execveat, 0, 1, WANT_EXECUTE, BY_AT_FLAGS, 4},
    {SYS_truncate, CWD, 0, WANT_CHANGE, FOLLOWS},
    {SYS_fchmodat, 0, 1, WANT_CHANGE, FOLLOWS},
    {SYS_fchownat, 0, 1, WANT_CHANGE, BY_AT_FLAGS, 4},
    {SYS_utimensat, 0, 1, WANT_CHANGE, BY_AT_FLAGS, 3},
    {SYS_mkdirat, 0, 1, WANT_CREATE, STOPS},
    {SYS_mknodat, 0, 1, WANT_CREATE, STOPS},
    {SYS_symlinkat, 1, 2, WANT_CREATE, STOPS},
    {SYS_linkat, 0, 1, WANT_LOOK, STOPS},
    {SYS_linkat, 2, 3, WANT_CREATE, STOPS},
    {SYS_unlinkat, 0, 1, WANT_REMOVE, STOPS},
    {SYS_renameat, 0, 1, WANT_REMOVE, STOPS},
    {SYS_renameat, 2, 3, WANT_REPLACE, STOPS},
    {SYS_renameat2, 0, 1, WANT_REMOVE, STOPS},
    {SYS_renameat2, 2, 3, WANT_REPLACE, STOPS},
#ifdef __x86_64__
    {SYS_open, CWD, 0, WANT_READ, BY_OPEN_FLAGS, 1},
    {SYS_creat, CWD, 0, WANT_WRITE, FOLLOWS},
    {SYS_stat, CWD, 0, WANT_LOOK, FOLLOWS},
    {SYS_lstat, CWD, 0, WANT_LOOK, STOPS},
    {SYS_access, CWD, 0, WANT_LOOK, FOLLOWS},
    {SYS_readlink, CWD, 0, WANT_LOOK, STOPS},
    {SYS_chmod, CWD, 0, WANT_CHANGE, FOLLOWS},
    {SYS_chown, CWD, 0, WANT_CHANGE, FOLLOWS},
    {SYS_lchown, CWD, 0, WANT_CHANGE, STOPS},
    {SYS_mkdir, CWD, 0, WANT_CREATE, STOPS},
    {SYS_mknod, CWD, 0, WANT_CREATE, STOPS},
    {SYS_symlink, CWD, 1, WANT_CREATE, STOPS},
    {SYS_link, CWD, 0, WANT_LOOK, STOPS},
    {SYS_link, CWD, 1, WANT_CREATE, STOPS},
    {SYS_unlink, CWD, 0, WANT_REMOVE, STOPS},
    {SYS_rmdir, CWD, 0, WANT_REMOVE, STOPS},
    {SYS_rename, CWD, 0, WANT_REMOVE, STOPS},
    {SYS_rename, CWD, 1, WANT_REPLACE, STOPS},
#endif
    /* clang-format on */
};

static enum want want_of_open(int flags)
{
    if (flags & O_PATH)
        return WANT_LOOK;
    if (flags & O_CREAT)
        return flags & O_EXCL ? WANT_CREATE : WANT_WRITE;
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) ? WANT_CHANGE : WANT_READ;
}

static struct request decode(const struct form *form, const struct seccomp_data *call)
{
    struct request request = {form->dir == CWD ? AT_FDCWD : (int)call->args[form->dir],
                              call->args[form->path], form->want, form->following == FOLLOWS};
    int flags = (int)call->args[form->flags];

    if (form->following == BY_AT_FLAGS)
        request.follows = !(flags & AT_SYMLINK_NOFOLLOW);
    if (form->following == BY_OPEN_FLAGS) {
        request.want = want_of_open(flags);
        request.follows = !(flags & O_NOFOLLOW) && request.want != WANT_CREATE;
    }
    return request;
}

size_t calls_decode(const struct seccomp_data *call, struct request requests[2])
{
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(FORMS) && count < 2; i++)
        if (FORMS[i].call == call->nr)
            requests[count++] = decode(&FORMS[i], call);
    return count;
}
