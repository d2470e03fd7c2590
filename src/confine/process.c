#include "confine/process.h"

#include "base/text.h"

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
