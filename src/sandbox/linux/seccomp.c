#include "sandbox/linux/seccomp.h"

#include "filter_programs.h"

#include <errno.h>
#include <string.h>

/* Linux 5.19: once the listener has a call, only a fatal signal interrupts it. */
#define WAIT_KILLABLE (1UL << 5)

/* A filter cannot tell a directory, where the setgid bit is harmless, from a file. */
unsigned seccomp_parts_for(const struct plan *plan)
{
    return WITH(FILTER_KNOWN_CALLS) | WITH(FILTER_BAD_ARGUMENTS) | WITH(FILTER_SOCKETS) |
           WITH(FILTER_SOCKET_PAIRS) |
           WITH(plan->allows_setgid ? FILTER_SETUID_FILES : FILTER_SETID_FILES) |
           (plan->settings.children ? 0 : WITH(FILTER_NO_CHILDREN)) |
           WITH(plan->settings.ptrace ? FILTER_EXIT_TRACING : FILTER_NO_PTRACE) |
           (plan->settings.is_lasting ? WITH(FILTER_MARKED) : 0) |
           (plan->settings.trace ? WITH(FILTER_TRACE) : 0);
}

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

static void record(unsigned parts, control_set *applied)
{
    static const control_set CONTROLS[FILTER_PART_COUNT] = {
        [FILTER_KNOWN_CALLS] = CONTROL(SECCOMP),
        [FILTER_SETID_FILES] = CONTROL(SETID_FILES),
        [FILTER_NO_CHILDREN] = CONTROL(NO_CHILDREN),
        [FILTER_NO_PTRACE] = CONTROL(NO_PTRACE) | CONTROL(PTRACE_DEADLOCK),
        [FILTER_EXIT_TRACING] = CONTROL(PTRACE_DEADLOCK),
        [FILTER_NO_INTERNET] = CONTROL(NETWORK),
        [FILTER_LOOPBACK_ONLY] = CONTROL(NETWORK),
        [FILTER_ALL_OPENS] = CONTROL(VERIFY),
        [FILTER_UNIX_SOCKETS] = CONTROL(HOST_UNIX_SOCKETS) | CONTROL(ABSTRACT_UNIX_SOCKETS),
        [FILTER_MEDIATED] = CONTROL(FILE_ATTRIBUTES) | CONTROL(DESCRIPTOR_ATTRIBUTES),
        [FILTER_UNSCOPED_SIGNALS] = CONTROL(HOST_PROCESSES),
    };

    for (unsigned part = 0; part < FILTER_PART_COUNT; part++)
        *applied |= parts & WITH(part) ? CONTROLS[part] : 0;
}

int seccomp_apply(unsigned parts, control_set *applied, struct error *err)
{
    struct bpf_program program;

    seccomp_compose(parts, &program);
    if (bpf_load(&program, 0) != 0)
        return fail_privileged(err, "cannot load the system-call filter");
    record(parts, applied);
    return 0;
}

int seccomp_apply_listened(unsigned parts, bool with_refusals, control_set *applied,
                           struct error *err)
{
    struct bpf_program program;

    seccomp_compose(parts, &program);
    for (size_t i = 0; i < program.length && with_refusals; i++) {
        struct sock_filter *step = &program.code[i];
        if (step->code == (BPF_RET | BPF_K) &&
            (step->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
            step->k = SECCOMP_RET_USER_NOTIF;
    }
    int listener = bpf_load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE);
    if (listener < 0 && errno == EINVAL)
        listener = bpf_load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    if (listener < 0 && errno == EBUSY) {
        error_set(err, E_BACKEND_UNAVAILABLE,
                  "the sandbox or container around pinfold has a seccomp listener, and the kernel "
                  "allows only one");
        return SECCOMP_LISTENER_TAKEN;
    }
    if (listener < 0)
        return fail_privileged(err, "cannot load the system-call filter");
    /* Descriptor 0 is a stream, so an outer filter has only feigned success. */
    if (listener == 0)
        return fail(err, E_SELF_CHECK_FAILED, "self-check: the system-call filter was not loaded");
    record(parts, applied);
    return listener;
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
