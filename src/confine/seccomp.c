#include "confine/seccomp.h"

#include "confine/namespaces.h"
#include "filter_programs.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROGRAM(code)                                                                              \
    {                                                                                              \
        COUNT_OF(code), (struct sock_filter *)(code)                                               \
    }

int seccomp_apply(enum seccomp_filter filter, struct error *err)
{
    static const struct sock_fprog PROGRAMS[] = {
        [FILTER_SANDBOX] = PROGRAM(PROGRAM_SANDBOX),
        [FILTER_SANDBOX_WITH_SETGID] = PROGRAM(PROGRAM_SANDBOX_WITH_SETGID),
        [FILTER_NO_CHILDREN] = PROGRAM(PROGRAM_NO_CHILDREN),
        [FILTER_INIT] = PROGRAM(PROGRAM_INIT),
        [FILTER_BROKER] = PROGRAM(PROGRAM_BROKER),
    };

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &PROGRAMS[filter]) != 0)
        return fail_privileged(err, "cannot load the system-call filter");
    return 0;
}
