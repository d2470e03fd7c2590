#include "sandbox/linux/process.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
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

/*
 * From Linux 6.2 on, a mask that was asked for still binds when the cpuset grows. So `allowed` is
 * asked for only if the cpuset alone would give more.
 */
static int give_back(pid_t child, const cpu_set_t *allowed)
{
    cpu_set_t all;

    memset(&all, 0xff, sizeof(all));
    if (sched_setaffinity(child, sizeof(all), &all) == 0 &&
        sched_getaffinity(child, sizeof(all), &all) == 0 && CPU_EQUAL(&all, allowed))
        return 0;
    return sched_setaffinity(child, sizeof(*allowed), allowed);
}

int process_move_aside(pid_t child, struct error *err)
{
    int here = sched_getcpu();
    cpu_set_t allowed;

    if (here < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return 0;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(child, sizeof(others), &others) == 0 && give_back(child, &allowed) < 0 &&
        errno != ESRCH)
        return fail_setup(err, "cannot give the command its processors back");
    return 0;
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
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ? fail_setup(err, "cannot conceal the process")
                                                  : 0;
}

/* The parent-death signal is not retroactive, but each helper also ends when its socket does. */
int process_become_helper(const struct launch *launch, const char *name, int first, int second,
                          struct error *err)
{
    if (prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL, 0UL, 0UL, 0UL) < 0 ||
        prctl(PR_SET_NAME, name, 0UL, 0UL, 0UL) < 0 || setsid() < 0 || chdir("/") < 0 ||
        fd_close_others((int[]){first, second}, 2) < 0)
        return fail_setup(err, "cannot start %s", name);
    /* libc's last words go to descriptor 2, which must not be somebody's connection. */
    for (int fd = 0; fd < 3; fd++)
        if (open("/dev/null", O_RDONLY | O_CLOEXEC) != fd)
            return fail_setup(err, "cannot open /dev/null");
    if (process_reset_signals(err) < 0)
        return -1;
    plan_wipe_secrets(launch->plan);
    return process_conceal(launch->own_argv, err);
}
