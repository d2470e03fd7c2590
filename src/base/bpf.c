#include "base/bpf.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int bpf_load(const struct bpf_program *program, unsigned long flags)
{
    struct sock_fprog filter = {program->length, (struct sock_filter *)program->code};

    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
}

uint32_t bpf_run(const struct bpf_program *program, const struct seccomp_data *call)
{
    uint32_t value = 0;

    for (size_t at = 0; at < program->length; at++) {
        const struct sock_filter *step = &program->code[at];
        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (step->k > sizeof(*call) - sizeof(value))
                return SECCOMP_RET_KILL_PROCESS;
            memcpy(&value, (const char *)call + step->k, sizeof(value));
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= step->k;
            break;
        case BPF_JMP | BPF_JA:
            at += step->k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += value == step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += value >= step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += value > step->k ? step->jt : step->jf;
            break;
        case BPF_RET | BPF_K:
            return step->k;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}
