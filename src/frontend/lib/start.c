/* Turning a request into a pinfold process: its command line and its descriptors. */
#include "frontend/lib/process.h"

#include "base/io.h"
#include "frontend/lib/child.h"
#include "frontend/lib/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(CHILD_DOCUMENT == 3 && CHILD_LIFELINE == 4 && CHILD_REPORT == 5, "as in the words");
#define POLICY_WORDS "--policy", "/dev/fd/3", "--default-scratch"
#define RUN_WORDS "pinfold", "run", POLICY_WORDS, "--lifeline", "4", "--quiet"

static const char *const RUN[] = {RUN_WORDS, "--json", "--", NULL};
static const char *const SPAWN[] = {RUN_WORDS, "--report", "/dev/fd/5", "--", NULL};
static const char *const TOOL[] = {"pinfold",    "tool", "--call", "/dev/fd/3",
                                   "--lifeline", "4",    NULL};
static const char *const PLAN[] = {"pinfold", "plan", "--json", POLICY_WORDS, NULL};
static const char *const PROBE[] = {"pinfold", "probe", "--json", POLICY_WORDS, NULL};
static const char *const PROBE_HOST[] = {"pinfold", "probe", "--json", NULL};

struct order {
    enum job job;
    const char *const *words;
    const struct request *request;
    const char *const *command; /* follows the words */
    const void *input;
    size_t input_size;
};

/* What is needed only until the child has started. */
struct launch {
    struct arena arena;
    struct strings argv;
    int fds[CHILD_FD_COUNT];
};

static void launch_release(struct launch *launch)
{
    for (size_t i = 0; i < COUNT_OF(launch->fds); i++)
        fd_close(&launch->fds[i]);
    arena_release(&launch->arena);
}

static int check_order(const struct order *order, struct error *err)
{
    const struct error *poison = order->words == PROBE_HOST ? NULL : request_error(order->request);
    bool needs_command = order->job == JOB_RUN || order->job == JOB_SPAWN;

    if (poison) {
        *err = *poison;
        return -1;
    }
    if (needs_command && (!order->command || !order->command[0]))
        return fail(err, E_USAGE, "no command to run");
    if (!order->input && order->input_size > 0)
        return fail(err, E_USAGE, "the input is NULL, but its size is not 0");
    return 0;
}

static int add_words(struct launch *launch, const char *const *words)
{
    for (; words && *words; words++)
        if (strings_add(&launch->argv, &launch->arena, *words) < 0)
            return -1;
    return 0;
}

/* Input is a socket: unlike a pipe, it can be written without SIGPIPE and ended despite forks. */
static int connect_stream(int stream, int *ours, int *theirs, struct error *err)
{
    int ends[2];

    if ((stream == STDIN_FILENO ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                : pipe2(ends, O_CLOEXEC)) < 0)
        return fail_setup(err, "cannot make the command's streams");
    *ours = fd_lift(ends[0]);
    *theirs = fd_lift(ends[1]);
    if (*ours < 0 || *theirs < 0 || fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ||
        (stream == STDIN_FILENO && shutdown(*ours, SHUT_RD) < 0))
        return fail_setup(err, "cannot make the command's streams");
    return 0;
}

/* A file that the child writes and the host reads afterwards. */
static int share_file(int *ours, int *theirs, struct error *err)
{
    *ours = memory_file_empty(err);
    if (*ours < 0)
        return -1;
    *theirs = fcntl(*ours, F_DUPFD_CLOEXEC, CHILD_FD_COUNT);
    return *theirs < 0 ? fail_setup(err, "cannot share a file with pinfold") : 0;
}

static int connect_streams(struct pinfold_process *process, int *fds, struct error *err)
{
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
        if (connect_stream(i, &process->streams[i], &fds[i], err) < 0)
            return -1;
    return share_file(&process->report, &fds[CHILD_REPORT], err);
}

static int capture_streams(struct pinfold_process *process, const struct order *order, int *fds,
                           struct error *err)
{
    fds[STDIN_FILENO] = memory_file_sealed(order->input, order->input_size, err);
    if (fds[STDIN_FILENO] < 0 || share_file(&process->report, &fds[STDOUT_FILENO], err) < 0)
        return -1;
    return share_file(&process->diagnostics, &fds[STDERR_FILENO], err);
}

static int pass_document(const struct request *request, struct launch *launch, struct error *err)
{
    const char *text = json_to_text(request->document, &launch->arena);

    if (!text)
        return fail_memory(err);
    launch->fds[CHILD_DOCUMENT] = memory_file_sealed(text, strlen(text), err);
    return launch->fds[CHILD_DOCUMENT] < 0 ? -1 : 0;
}

/* Not a pipe, which forks of the host would hold open, nor PDEATHSIG, which follows a thread. */
static int pass_lifeline(struct launch *launch, struct error *err)
{
    launch->fds[CHILD_LIFELINE] = fd_lift((int)syscall(SYS_pidfd_open, getpid(), 0));
    return launch->fds[CHILD_LIFELINE] < 0 ? fail_setup(err, "cannot open the caller's pidfd") : 0;
}

static int launch(struct pinfold_process *process, const struct order *order, struct error *err)
{
    SCOPED(launch_release) struct launch launch = {.fds = {-1, -1, -1, -1, -1, -1}};
    const struct request *request = order->request;

    /* The streams come first, so that a caller can poll those of a refused run like any others. */
    if ((order->job == JOB_SPAWN && connect_streams(process, launch.fds, err) < 0) ||
        check_order(order, err) < 0 ||
        (order->job != JOB_SPAWN && capture_streams(process, order, launch.fds, err) < 0) ||
        (request && pass_document(request, &launch, err) < 0) || pass_lifeline(&launch, err) < 0)
        return -1;
    if (add_words(&launch, order->words) < 0 || add_words(&launch, order->command) < 0 ||
        strings_terminate(&launch.argv, &launch.arena) < 0)
        return fail_memory(err);
    return child_start(launch.argv.items, request ? request->environment : NULL, launch.fds,
                       &process->pidfd, err);
}

static struct pinfold_process *start(struct order order)
{
    struct pinfold_process *process = process_new(order.job);

    if (!process)
        return NULL;
    (void)launch(process, &order, &process->error);
    if (process->pidfd < 0)
        process->ready = fd_lift(eventfd(1, EFD_CLOEXEC));
    return process;
}

static struct pinfold_result *finish(struct pinfold_process *process)
{
    struct pinfold_result *result = pinfold_process_wait(process);

    pinfold_process_free(process);
    return result;
}

struct pinfold_process *pinfold_spawn(const struct pinfold_policy *policy, const char *const *argv)
{
    return start((struct order){JOB_SPAWN, SPAWN, request_of_policy(policy), argv});
}

struct pinfold_result *pinfold_run(const struct pinfold_policy *policy, const char *const *argv,
                                   const void *input, size_t size)
{
    return finish(
        start((struct order){JOB_RUN, RUN, request_of_policy(policy), argv, input, size}));
}

struct pinfold_result *pinfold_plan(const struct pinfold_policy *policy)
{
    return finish(start((struct order){JOB_PLAN, PLAN, request_of_policy(policy)}));
}

struct pinfold_result *pinfold_probe(const struct pinfold_policy *policy)
{
    const char *const *words = policy ? PROBE : PROBE_HOST;

    return finish(start((struct order){JOB_PROBE, words, request_of_policy(policy)}));
}

struct pinfold_process *pinfold_call_spawn(const struct pinfold_call *call, const char *parameters,
                                           size_t size)
{
    return start((struct order){JOB_TOOL, TOOL, request_of_call(call), NULL, parameters, size});
}

struct pinfold_result *pinfold_call_run(const struct pinfold_call *call, const char *parameters,
                                        size_t size)
{
    return finish(pinfold_call_spawn(call, parameters, size));
}
