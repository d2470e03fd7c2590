#include "confine/process.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int process_reset_signals(struct error *err)
{
    /* The kernel's sigaction and signal set, all zero. libc would hide two signals of its own. */
    static const uint64_t NOTHING[4];

    for (int number = 1; number <= 64; number++)
        if (number != SIGKILL && number != SIGSTOP &&
            syscall(SYS_rt_sigaction, number, NOTHING, NULL, sizeof(uint64_t)) < 0)
            return fail_setup(err, "cannot reset signal %d", number);
    if (syscall(SYS_rt_sigprocmask, SIG_SETMASK, NOTHING, NULL, sizeof(uint64_t)) < 0)
        return fail_setup(err, "cannot unblock signals");
    return 0;
}

int process_set_descriptors(const struct launch *launch, int channel, struct error *err)
{
    const struct descriptors *kept = &launch->plan->policy->keep_fds;
    OWNED_MEMORY int *keep = calloc(kept->count + 4, sizeof(*keep));
    size_t count = 0;

    if (!keep)
        return fail_memory(err);
    for (int fd = 0; fd < 3; fd++) {
        if (launch->streams[fd] != fd && dup2(launch->streams[fd], fd) < 0)
            return fail_setup(err, "cannot connect descriptor %d", fd);
        keep[count++] = fd;
    }
    keep[count++] = channel;
    for (size_t i = 0; i < kept->count; i++)
        keep[count++] = kept->items[i];
    return fd_close_others(keep, count) < 0 ? fail_setup(err, "cannot close descriptors") : 0;
}

static void wipe(char **strings)
{
    for (; *strings; strings++)
        explicit_bzero(*strings, strlen(*strings));
}

int process_conceal(char **argv, struct error *err)
{
    size_t room = strlen(argv[0]) + 1;

    wipe(argv);
    wipe(environ);
    text_append(argv[0], room, "pinfold");
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? fail_setup(err, "cannot conceal init") : 0;
}

/* ".." from a host directory is the host's, whatever the root; so is all else below it. */
static int check_descriptor(int fd, struct error *err)
{
    int flags = fcntl(fd, F_GETFL);
    struct stat status;

    if (flags < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, E_DESCRIPTOR_INVALID, "cannot pass descriptor %d", fd);
    if (!S_ISDIR(status.st_mode) && !(flags & O_PATH))
        return 0;
    error_set(err, E_DESCRIPTOR_INVALID,
              "descriptor %d is a %s, which would lead the command out of the sandbox", fd,
              S_ISDIR(status.st_mode) ? "directory" : "bare path");
    return fail_hint(err, "grant the path with --read or --write instead");
}

int process_check_descriptors(const struct descriptors *kept, struct error *err)
{
    for (int fd = 0; fd < 3; fd++)
        if (check_descriptor(fd, err) < 0)
            return -1;
    for (size_t i = 0; i < kept->count; i++)
        if (check_descriptor(kept->items[i], err) < 0)
            return -1;
    return 0;
}
