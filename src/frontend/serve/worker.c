#include "frontend/serve/worker.h"

#include "frontend/serve/lines.h"
#include "frontend/serve/reply.h"
#include "frontend/serve/request.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct worker {
    struct session session; /* first, so that its callbacks can find the rest */
    const struct workshop *workshop;
    int socket;
    int host_mounts;   /* becomes urgent when the host's mounts change */
    struct plan built; /* the sandbox's plan, if the session has a newer one */
    struct lines input;
    struct request request;
    bool has_request;
    bool is_ahead; /* the plan is older than the request */
    bool has_replied;
};

/* The command's stdin is a file in memory that it has held since it was built. */
static int make_input(struct error *err)
{
    OWNED_FD int fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    return fd < 0 || dup2(fd, STDIN_FILENO) < 0 ? fail_setup(err, "cannot make a file for stdin")
                                                : 0;
}

static int fill_input(struct span input, struct error *err)
{
    if (input.size > 0 && (write_all(STDIN_FILENO, input.data, input.size) < 0 ||
                           lseek(STDIN_FILENO, 0, SEEK_SET) < 0))
        return fail_setup(err, "cannot store the request's stdin");
    if (fcntl(STDIN_FILENO, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return fail_setup(err, "cannot seal the request's stdin");
    return 0;
}

static int receive(struct worker *worker, struct error *err)
{
    struct span line;

    if (worker->has_request)
        return 0;
    while (!worker->input.has_ended && !lines_take(&worker->input, &line))
        lines_fill(&worker->input, worker->socket);
    if (worker->input.has_ended)
        return fail(err, E_SUPERVISION_FAILED, "the server has gone");
    request_release(&worker->request);
    if (request_parse(&worker->request, line, &worker->workshop->session->arguments.policy, err) <
            0 ||
        fill_input(worker->request.input, err) < 0) {
        worker->is_ahead = false;
        return -1;
    }
    worker->has_request = true;
    return 0;
}

/* A signal that came during the wait is not meant for this request, and must not cancel it. */
static bool was_disturbed(void)
{
    siginfo_t child = {0};
    sigset_t all;

    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
    /* Without its broker, tracer or janitor, the sandbox would still start. */
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0 || child.si_pid != 0;
}

/* Where the host has changed, a new plan tells whether that matters. */
static int check_current(struct worker *worker, struct error *err)
{
    struct session *session = &worker->session;

    if (was_disturbed())
        return fail(err, E_SETUP_FAILED, "a process of the sandbox died while it waited");
    if (poll(&(struct pollfd){worker->host_mounts, POLLPRI, 0}, 1, 0) != 0)
        return fail(err, E_PATH_CHANGED, "the host's mounts have changed");
    if (launch_memo_is_current(&session->cache))
        return 0;
    worker->built = session->plan;
    session->plan = (struct plan){0};
    if (launch_plan(&session->plan, &session->arguments.policy, &session->host, err) == 0 &&
        plan_builds_the_same(&worker->built, &session->plan))
        return 0;
    plan_release(&session->plan);
    session->plan = worker->built;
    worker->built = (struct plan){0};
    return fail(err, E_PATH_CHANGED, "the host has changed since the sandbox was built");
}

/* A process pays for each page that it first touches: better now than while a caller waits. */
static void rehearse(const struct worker *worker)
{
    const struct session *session = &worker->session;
    SCOPED(request_release) struct request request = {0};
    struct result result = {.enforced = &session->plan};

    (void)!request_parse(&request, span_of("{\"id\": 1, \"argv\": [\"true\"]}"),
                         &session->arguments.policy, &result.error);
    (void)!launch_memo_is_current(&session->cache);
    (void)!reply_with_result(-1, NULL, &result);
}

static const struct job *await_job(void *context)
{
    struct worker *worker = context;
    struct session *session = &worker->session;
    struct error *err = &session->result.error;

    if (worker->is_ahead)
        rehearse(worker);
    if (receive(worker, err) < 0 || (worker->is_ahead && check_current(worker, err) < 0))
        return NULL;
    session->arguments.policy.limits.timeout_ms = worker->request.timeout_ms;
    session->program = worker->request.job.argv.items[0];
    return &worker->request.job;
}

/* Whatever kept a sandbox that was built ahead from starting, a new one gets its turn. */
static void reply(struct session *session)
{
    struct worker *worker = (struct worker *)session;
    const struct result *result = &session->result;

    if (worker->has_replied ||
        (worker->is_ahead && !result->enforced && result->status != STATUS_CANCELLED))
        return;
    worker->has_replied = true;
    (void)!reply_with_result(worker->socket, NULL, result);
}

static void attempt(struct worker *worker)
{
    struct session *session = &worker->session;

    plan_release(&session->plan);
    plan_release(&worker->built);
    *session = (struct session){
        worker->workshop->session->arguments, worker->workshop->session->host,
        .orders = {true, worker->socket, .cancels_gently = true, .await_job = await_job},
        .deliver = reply};
    /* It counts from the request. */
    session->arguments.policy.limits.timeout_ms = 0;
    if (session_plan(session) < 0)
        result_fail(&session->result);
    else
        session_run(session, worker->workshop->own_argv, NULL);
    reply(session);
}

/* What it allocates goes with the process. */
void worker_work(int socket, void *context)
{
    static struct worker worker;
    struct error err;

    worker =
        (struct worker){.workshop = context, .socket = socket, .input.longest = REQUEST_MAX_BYTES};
    worker.host_mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    worker.is_ahead = poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) == 0;
    int outcome =
        worker.host_mounts < 0 ? fail_setup(&err, "cannot open the mount table") : make_input(&err);
    if (outcome == 0 && worker.is_ahead)
        attempt(&worker);
    worker.is_ahead = false;
    if (worker.has_replied)
        return;
    if (outcome < 0 || receive(&worker, &err) < 0)
        (void)!reply_with_error(socket, NULL, &err);
    else
        attempt(&worker);
}
