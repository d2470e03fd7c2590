/*
 * Whether a call goes through is decided by running the command's own filter on its registers,
 * which the command cannot change. What is read from its memory serves only the record.
 */
#include "helpers/tracer/tracer.h"

#include "base/message.h"
#include "base/privileges.h"
#include "base/seccomp_notify.h"
#include "base/text.h"
#include "helpers/tracer/check_path.h"
#include "helpers/tracer/read_cache.h"
#include "runtime/hints.h"
#include "sandbox/linux/process.h"
#include "sandbox/linux/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CROWDED_CALLS 500

struct hearing {
    struct judge judge;
    struct bpf_program filter;
    int socket; /* -1 once set-up is over, and the calls are the command's own */
    struct routine *routine;
    uint32_t callers[2]; /* the last, and the one before it */
    unsigned crowded_for;
};

static int make_absolute(const struct notice *notice, const struct request *request,
                         char path[static PATH_MAX])
{
    char named[PATH_MAX];
    ssize_t length = 0;

    if (notify_read_string(notice, request->path, named, sizeof(named)) < 0 || !named[0])
        return -1;
    if (named[0] != '/') {
        length = readlink(notify_descriptor_path(notice, request->dir).text, path, PATH_MAX - 1);
        if (length <= 0 || path[0] != '/' || (size_t)length + strlen(named) + 2 > PATH_MAX)
            return -1;
        if (length > 1)
            path[length++] = '/';
    }
    memcpy(path + length, named, strlen(named) + 1);
    /* Without a final slash, the last component is the name that would be made or removed. */
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = '\0';
    return 0;
}

static void observe(struct hearing *hearing, const struct notice *notice)
{
    struct request requests[2];
    size_t count = calls_decode(&notice->call.data, requests);
    char path[PATH_MAX];

    for (const struct request *request = requests; request < requests + count; request++)
        if (make_absolute(notice, request, path) == 0 &&
            !routine_has(hearing->routine, path, request) &&
            !judge_path(&hearing->judge, path, request->want, request->follows))
            routine_offer(hearing->routine, hearing->judge.plan, path, request);
}

static void record_refusal(struct hearing *hearing, const struct seccomp_data *call)
{
    char target[64] = "";

    /* libc and others try these first, and are meant to fall back. */
    if (call->nr == SYS_clone3 || call->nr == SYS_openat2)
        return;
    struct span name = seccomp_call_name(call->nr);
    if (name.size > 0)
        text_append(target, sizeof(target), "%.*s", (int)name.size, name.data);
    else
        text_append(target, sizeof(target), "%d", call->nr);
    logbook_record(hearing->judge.logbook, DENIED_SYSCALL, target,
                   hint_for_call(hearing->judge.plan, call));
}

static bool is_recording(struct hearing *hearing, const struct notice *notice)
{
    char root[32] = "";

    if (hearing->socket < 0 || poll(&(struct pollfd){hearing->socket, POLLIN, 0}, 1, 0) <= 0)
        return hearing->socket < 0;
    fd_close(&hearing->socket);
    text_append(root, sizeof(root), "/proc/%u/root", notice->call.pid);
    if ((hearing->judge.root = open(root, O_PATH | O_CLOEXEC)) < 0 && notify_is_pending(notice))
        _exit(1);
    return true;
}

/* Switching straight to the caller is quickest for one, but draws several onto one processor. */
static void pace(struct hearing *hearing, const struct notice *notice)
{
    uint32_t caller = notice->call.pid;
    bool was_crowded = hearing->crowded_for > 0;

    hearing->crowded_for -= was_crowded;
    if (caller != hearing->callers[0]) {
        if (caller == hearing->callers[1])
            hearing->crowded_for = CROWDED_CALLS;
        hearing->callers[1] = hearing->callers[0];
        hearing->callers[0] = caller;
    }
    if (was_crowded != (hearing->crowded_for > 0))
        notify_tune(notice->listener, was_crowded);
}

static void hear(struct hearing *hearing, const struct notice *notice)
{
    uint32_t verdict = bpf_run(&hearing->filter, &notice->call.data);
    bool records = is_recording(hearing, notice);

    pace(hearing, notice);
    if (verdict == SECCOMP_RET_USER_NOTIF) {
        if (records)
            observe(hearing, notice);
        notify_let_through(notice);
        return;
    }
    if (records)
        record_refusal(hearing, &notice->call.data);
    bool has_errno = (verdict & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO;
    notify_answer(notice, has_errno ? (int)(verdict & SECCOMP_RET_DATA) : EPERM);
}

/* A change of file identity clears the parent-death signal, so that comes first. */
static int confine(const struct launch *launch, int socket)
{
    struct error err;

    if (launch_lower_to_command(launch->plan, &err) < 0 ||
        process_become_helper(launch, "pinfold-trace", socket, -1, &err) < 0)
        return -1;
    return privileges_freeze(&err) < 0 ? -1 : seccomp_apply(WITH(FILTER_TRACER), &err);
}

void listen_main(const struct launch *launch, int socket, struct logbook *logbook)
{
    static struct routine routine;
    struct hearing hearing = {{launch->plan, HOST_FILES, -1, logbook}, .socket = socket, &routine};
    struct notice notice;
    int listener;

    seccomp_compose(launch_filter(launch), &hearing.filter);
    if (confine(launch, socket) < 0)
        _exit(1);
    if (handover_receive(socket, &listener, 1) < 0)
        _exit(0);
    notify_tune(listener, true);
    for (;;) {
        if (notify_receive(listener, &notice) == 0)
            hear(&hearing, &notice);
        else if (errno != ENOENT && errno != EINTR)
            _exit(1);
        else if (poll(&(struct pollfd){listener, 0, 0}, 1, 0) > 0)
            _exit(0);
    }
}
