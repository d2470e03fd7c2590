#include "frontend/lib/child.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* P_PIDFD, which glibc names only from 2.36. */
#define BY_PIDFD ((idtype_t)3)

int fd_lift(int fd)
{
    if (fd < 0 || fd >= CHILD_FD_COUNT)
        return fd;
    OWNED_FD int low = fd;
    return fcntl(low, F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
}

int memory_file_empty(struct error *err)
{
    int fd = fd_lift(memfd_create("pinfold", MFD_CLOEXEC | MFD_ALLOW_SEALING));

    return fd < 0 ? fail_setup(err, "cannot make a file in memory") : fd;
}

int memory_file_sealed(const void *data, size_t size, struct error *err)
{
    struct rlimit limit;

    /* To write past this limit would raise SIGXFSZ in the host. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return fail(err, E_SETUP_FAILED,
                    "%zu bytes of policy or input exceed the caller's limit on file size", size);
    OWNED_FD int fd = memory_file_empty(err);
    if (fd < 0)
        return -1;
    if (write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return fail_setup(err, "cannot fill a file in memory");
    return fd_take(&fd);
}

/* Like posix_spawn, the next three return 0 or an errno. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, const int fds[CHILD_FD_COUNT])
{
    for (int i = 0; i < CHILD_FD_COUNT; i++) {
        int cause = fds[i] < 0 ? posix_spawn_file_actions_addclose(actions, i)
                               : posix_spawn_file_actions_adddup2(actions, fds[i], i);
        if (cause)
            return cause;
    }
    return posix_spawn_file_actions_addclosefrom_np(actions, CHILD_FD_COUNT);
}

/* In a group of its own, pinfold misses the terminal's signals: those are the host's to handle. */
static int reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t none;
    sigset_t all;
    int cause;

    sigemptyset(&none);
    sigfillset(&all);
    if ((cause = posix_spawnattr_setsigmask(attributes, &none)) ||
        (cause = posix_spawnattr_setsigdefault(attributes, &all)))
        return cause;
    return posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                    POSIX_SPAWN_SETPGROUP);
}

static int spawn(pid_t *pid, const char *path, const char *const *argv,
                 const char *const *environment, const int fds[CHILD_FD_COUNT])
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int cause = posix_spawn_file_actions_init(&actions);

    if (cause)
        return cause;
    if (!(cause = posix_spawnattr_init(&attributes))) {
        if (!(cause = arrange_descriptors(&actions, fds)) && !(cause = reset_signals(&attributes)))
            cause = posix_spawn(pid, path, &actions, &attributes, (char *const *)argv,
                                environment ? (char *const *)environment : environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static enum error_code code_of_spawn_failure(int cause)
{
    switch (cause) {
    case E2BIG:
        return E_USAGE;
    case EACCES:
    case ELIBBAD:
    case ENOENT:
    case ENOEXEC:
    case EPERM:
        return E_PINFOLD_NOT_FOUND;
    default:
        return E_SETUP_FAILED;
    }
}

/*
 * The host may reap the child at any moment, and so free its number. From here on only the pidfd
 * is used, and only if the number still names a child of this very thread: other threads may have
 * started processes meanwhile, but this one has not.
 */
static int adopt(pid_t pid, int *pidfd, struct error *err)
{
    OWNED_FD int fd = fd_lift((int)syscall(SYS_pidfd_open, pid, 0));
    int cause = errno;
    siginfo_t info;

    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) < 0)
        return 0;
    *pidfd = fd_take(&fd);
    if (*pidfd >= 0)
        return 0;
    kill(pid, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    errno = cause;
    return fail_errno(err, E_SUPERVISION_FAILED, "cannot watch pinfold");
}

int child_start(const char *const *argv, const char *const *environment,
                const int fds[CHILD_FD_COUNT], int *pidfd, struct error *err)
{
    char path[PATH_MAX];
    pid_t pid = -1;

    *pidfd = -1;
    if (locate_pinfold(PINFOLD_BINDIR, path, err) < 0)
        return -1;
    /* Keeps a number free for the pidfd, so that a shortage shows before anything has started. */
    OWNED_FD int spare = fcntl(fds[STDIN_FILENO], F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
    if (spare < 0)
        return fail_setup(err, "cannot start %s", path);
    int cause = spawn(&pid, path, argv, environment, fds);
    fd_close(&spare);
    if (cause == 0)
        return adopt(pid, pidfd, err);
    errno = cause;
    return fail_errno(err, code_of_spawn_failure(cause), "cannot start %s", path);
}

bool child_has_ended(int pidfd)
{
    struct pollfd watched = {pidfd, POLLIN};

    return pidfd < 0 || TEMP_FAILURE_RETRY(poll(&watched, 1, 0)) > 0;
}

void child_signal(int pidfd, int number)
{
    if (pidfd >= 0)
        syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0);
}

void child_wait(int pidfd)
{
    struct pollfd watched = {pidfd, POLLIN};
    siginfo_t info;

    /* waitid fails at once in a fork of the host, where the child may still be running. */
    if (pidfd >= 0 && TEMP_FAILURE_RETRY(waitid(BY_PIDFD, (id_t)pidfd, &info, WEXITED)) < 0)
        (void)TEMP_FAILURE_RETRY(poll(&watched, 1, -1));
}
