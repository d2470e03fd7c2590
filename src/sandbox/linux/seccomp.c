#include "sandbox/linux/seccomp.h"

#include "filter_programs.h"
#include "sandbox/namespace/namespaces.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 5.19: once the listener has a call, only a fatal signal interrupts it. */
#define WAIT_KILLABLE (1UL << 5)

void seccomp_compose(unsigned parts, struct bpf_program *program)
{
    program->length = 0;
    for (unsigned part = 0; part < FILTER_PART_COUNT; part++) {
        if (!(parts & WITH(part)))
            continue;
        memcpy(program->code + program->length, FILTER_CODE[part].code,
               FILTER_CODE[part].length * sizeof(struct sock_filter));
        program->length = (unsigned short)(program->length + FILTER_CODE[part].length);
    }
    program->code[program->length++] =
        (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}

static int load(struct bpf_program *program, unsigned long flags)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                        &(struct sock_fprog){program->length, program->code});
}

int seccomp_apply(unsigned parts, struct error *err)
{
    struct bpf_program program;

    seccomp_compose(parts, &program);
    return load(&program, 0) != 0 ? fail_privileged(err, "cannot load the system-call filter") : 0;
}

int seccomp_apply_listened(unsigned parts, bool with_refusals, struct error *err)
{
    struct bpf_program program;

    seccomp_compose(parts, &program);
    for (size_t i = 0; i < program.length && with_refusals; i++) {
        struct sock_filter *step = &program.code[i];
        if (step->code == (BPF_RET | BPF_K) &&
            (step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
            step->k = SECCOMP_RET_USER_NOTIF;
    }
    int listener = load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE);
    if (listener < 0 && errno == EINVAL)
        listener = load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (listener < 0 && errno == EBUSY)
        return fail(
            err, E_BACKEND_UNAVAILABLE,
            "the sandbox or container around pinfold has a seccomp listener, and the kernel "
            "allows only one");
    return listener <= 0 ? fail_privileged(err, "cannot load the system-call filter") : listener;
}

struct span seccomp_call_name(int number)
{
    struct span rest = span_of(CALL_NAMES);

    for (int i = 0; i < number && !rest.overrun; i++) {
        span_take_until(&rest, " ");
        span_take(&rest, 1);
    }
    return number < 0 ? span_of("") : span_take_until(&rest, " ");
}
