#include "sandbox/landlock/mediate.h"

#include "base/io.h"
#include "base/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

int deny(const struct mediator *mediator, int outcome, struct report_header header,
         const char *target, const char *detail)
{
    if (mediator->set_up >= 0 ||
        report_send_on(mediator->reports, header, target, detail, MSG_DONTWAIT) == 0)
        return outcome;
    return errno == EAGAIN ? CALL_LATER : outcome;
}

int deny_call(const struct mediator *mediator, int outcome, const char *call, const char *hint)
{
    return deny(mediator, outcome, (struct report_header){DENIED_SYSCALL}, call, hint);
}

int answer_with(const struct notification *notification, int fd, int flags)
{
    return notify_give(notification, fd, flags & O_CLOEXEC, true) < 0 ? errno : CALL_ANSWERED;
}

static int handle(const struct mediator *mediator, const struct notification *notification)
{
    static int (*const HANDLERS[])(const struct mediator *, const struct notification *) = {
        mediate_redirect, mediate_attribute, mediate_socket, mediate_process};

    for (size_t i = 0; i < COUNT_OF(HANDLERS); i++) {
        int outcome = HANDLERS[i](mediator, notification);
        if (outcome != CALL_UNKNOWN)
            return outcome;
    }
    return EPERM;
}

/* With a trace, the calls that the filter allows or refuses come here too, and fare the same. */
static int handle_traced(const struct mediator *mediator, const struct notification *notification)
{
    const struct seccomp_data *call = &notification->call.data;
    uint32_t verdict = bpf_run(mediator->untraced, call);

    if ((verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO) {
        int cause = (int)(verdict & SECCOMP_RET_DATA);
        /* Programs try these first, and are meant to fall back. */
        if (cause == 0 || call->nr == SYS_clone3 || call->nr == SYS_openat2)
            return cause;
        return deny(mediator, cause,
                    (struct report_header){DENIED_SYSCALL, call->nr, call->args[0]}, "", "");
    }
    int outcome = verdict == SECCOMP_RET_ALLOW ? CALL_LET_THROUGH : handle(mediator, notification);
    return outcome == CALL_LET_THROUGH ? mediate_trace(mediator, notification) : outcome;
}

bool mediate_call(struct mediator *mediator, const struct notification *notification)
{
    if (mediator->set_up >= 0 && fd_wait(mediator->set_up, 0, 0) > 0)
        fd_close(&mediator->set_up);
    int outcome = (mediator->untraced ? handle_traced : handle)(mediator, notification);

    if (outcome == CALL_LET_THROUGH)
        notify_let_through(notification);
    else if (outcome >= 0)
        notify_answer(notification, outcome);
    return outcome != CALL_LATER;
}
