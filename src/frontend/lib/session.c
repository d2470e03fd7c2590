/* A session's life, and the requests that have a function of their own. */
#include "frontend/lib/session.h"

#include <string.h>

/* How long pinfold_session_free lets a session tidy up before it kills it. */
#define END_PATIENCE_MS 10000

/* Starts the request that json_pack makes of the rest. */
#define START(session, op, format, ...)                                                            \
    job_start(session, json_pack("{ss " format "}", "op", op, __VA_ARGS__), NULL, 0)
#define ASK(...) job_finish(START(__VA_ARGS__))

static struct pinfold_job *start_plain(struct pinfold_session *session, const char *op)
{
    return job_start(session, json_pack("{ss}", "op", op), NULL, 0);
}

/* Waits for a request that gets no lines before its reply. Returns the reply, or NULL. */
static json_t *await_reply(struct pinfold_job *job, int timeout_ms)
{
    struct error ignored;

    pinfold_result_free(job_next(job, timeout_ms, NULL));
    if (!job || !job->session || connection_lock(job->session, &ignored) < 0)
        return NULL;
    json_t *reply = job->reply;
    connection_unlock(job->session);
    return reply;
}

/* Takes `result`, and returns a session that has its error. */
static struct pinfold_session *fail_with(struct pinfold_result *result)
{
    enum error_code code = code_from_name(pinfold_result_get_error_code(result) ?: "");
    struct request failed = {0};

    error_set(&failed.error, code ? code : E_SUPERVISION_FAILED, "%s",
              pinfold_result_get_error_message(result) ?: "the session has ended");
    error_set_hint(&failed.error, "%s", pinfold_result_get_error_hint(result) ?: "");
    pinfold_result_free(result);
    return connection_open(&failed, NULL);
}

static struct pinfold_session *open_session(const struct request *settings, const char *name)
{
    struct pinfold_session *session = connection_open(settings, name);
    struct pinfold_job *job = start_plain(session, "status");

    if (json_object_get(await_reply(job, -1), "session")) {
        pinfold_job_free(job);
        return session;
    }
    struct pinfold_result *result = job_finish(job);
    pinfold_session_free(session);
    return fail_with(result);
}

struct pinfold_session *pinfold_session_open(const struct pinfold_policy *policy)
{
    return open_session(REQUEST_OF(policy), NULL);
}

struct pinfold_session *pinfold_session_attach(const char *name)
{
    struct request *settings = request_new();
    struct pinfold_session *session = settings ? open_session(settings, name ? name : "") : NULL;

    request_free(settings);
    if (session)
        session->outlives_caller = true;
    return session;
}

/* A fork that was given no name ends with its first client, which ends with the caller. */
struct pinfold_session *pinfold_session_fork(struct pinfold_session *session, const char *snapshot)
{
    struct pinfold_job *job =
        snapshot ? START(session, "fork", "so", "snapshot", request_bytes(snapshot))
                 : start_plain(session, "fork");
    const char *name = json_string_value(json_object_get(await_reply(job, -1), "name"));

    if (!name)
        return fail_with(job_finish(job));
    struct pinfold_session *fork = open_session(session->settings, name);
    pinfold_job_free(job);
    return fork;
}

const char *pinfold_session_get_error(struct pinfold_session *session)
{
    struct error ignored;

    if (connection_lock(session, &ignored) < 0)
        return session ? "the session belongs to the process that opened it" : "out of memory";
    if (session->error.code == E_NONE)
        connection_wait(session, deadline_after(0));
    bool has_ended = session->error.code != E_NONE;
    connection_unlock(session);
    return has_ended ? session->error.message : NULL;
}

static void await_end(struct pinfold_session *session)
{
    int64_t deadline = deadline_after(END_PATIENCE_MS);
    struct error ignored;

    if (connection_lock(session, &ignored) < 0)
        return;
    while (session->error.code == E_NONE && connection_wait(session, deadline))
        continue;
    connection_unlock(session);
}

struct pinfold_result *pinfold_session_close(struct pinfold_session *session)
{
    struct pinfold_result *result = job_finish(start_plain(session, "stop"));

    await_end(session);
    return result;
}

void pinfold_session_free(struct pinfold_session *session)
{
    if (!session)
        return;
    pinfold_job_free(session->events);
    if (!session->outlives_caller) {
        struct pinfold_job *job = start_plain(session, "stop");
        await_end(session);
        pinfold_job_free(job);
    }
    connection_free(session);
}

/* NULL is an empty list. */
static json_t *list_of(const char *const *words)
{
    OWNED_JSON json_t *list = json_array();

    for (; words && *words; words++)
        if (json_array_append_new(list, request_bytes(*words)) < 0)
            return NULL;
    return json_incref(list);
}

static int add_variables(json_t *variables, const char *const *environment, struct error *err)
{
    SCOPED(arena_release) struct arena arena = {0};

    for (; environment && *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        int length = (int)strcspn(*environment, "=");
        /* Without "=" it could be a secret, and so is not shown. */
        if (!equals)
            return fail(err, E_USAGE, "a variable is not of the form NAME=VALUE");
        if (json_object_set_new(variables, arena_format(&arena, "%.*s", length, *environment),
                                request_bytes(equals + 1)) < 0)
            return fail(err, E_USAGE, "a variable's name is not UTF-8, or memory ran out");
    }
    return 0;
}

struct pinfold_job *pinfold_session_start(struct pinfold_session *session, const char *const *argv,
                                          const char *cwd, const char *const *environment,
                                          const char *timeout, const void *input, size_t size)
{
    OWNED_JSON json_t *request = json_pack("{so s{}}", "argv", list_of(argv), "env");
    struct error err;

    if (!argv || !argv[0])
        error_set(&err, E_USAGE, "no command to run");
    else if (!request || (cwd && json_object_set_new(request, "cwd", request_bytes(cwd)) < 0) ||
             (timeout && json_object_set_new(request, "timeout", request_bytes(timeout)) < 0))
        (void)fail_memory(&err);
    else if (add_variables(json_object_get(request, "env"), environment, &err) == 0)
        return job_start(session, json_incref(request), input, size);
    return job_refuse(&err);
}

struct pinfold_result *pinfold_session_run(struct pinfold_session *session, const char *const *argv,
                                           const char *cwd, const char *const *environment,
                                           const char *timeout, const void *input, size_t size)
{
    return job_finish(pinfold_session_start(session, argv, cwd, environment, timeout, input, size));
}

struct pinfold_result *pinfold_session_read_file(struct pinfold_session *session, const char *path)
{
    return ASK(session, "read_file", "so", "path", request_bytes(path));
}

struct pinfold_result *pinfold_session_write_file(struct pinfold_session *session, const char *path,
                                                  const void *data, size_t size, int mode)
{
    OWNED_JSON json_t *request =
        json_pack("{ss so}", "op", "write_file", "path", request_bytes(path));

    if (mode != -1 && json_object_set_new(request, "mode", json_integer(mode)) < 0)
        return result_out_of_memory();
    return job_finish(job_start(session, json_incref(request), data, size));
}

struct pinfold_result *pinfold_session_copy_in(struct pinfold_session *session, const char *from,
                                               const char *to)
{
    return ASK(session, "copy_in", "so so", "from", request_bytes(from), "to", request_bytes(to));
}

struct pinfold_result *pinfold_session_copy_out(struct pinfold_session *session, const char *from,
                                                const char *to)
{
    return ASK(session, "copy_out", "so so", "from", request_bytes(from), "to", request_bytes(to));
}

struct pinfold_result *pinfold_session_publish(struct pinfold_session *session, int port,
                                               int *host_port)
{
    struct pinfold_job *job =
        START(session, "publish", "si si", "port", port, "host_port", host_port ? *host_port : 0);
    const json_t *bound = json_object_get(await_reply(job, -1), "host_port");

    if (bound && host_port)
        *host_port = (int)json_integer_value(bound);
    return job_finish(job);
}

struct pinfold_result *pinfold_session_withdraw(struct pinfold_session *session, int host_port)
{
    return ASK(session, "withdraw", "si", "host_port", host_port);
}

struct pinfold_result *pinfold_session_changes(struct pinfold_session *session)
{
    return job_finish(start_plain(session, "changes"));
}

struct pinfold_result *pinfold_session_patch(struct pinfold_session *session)
{
    return job_finish(start_plain(session, "patch"));
}

struct pinfold_result *pinfold_session_apply(struct pinfold_session *session,
                                             const char *const *paths, const char *const *excluded,
                                             unsigned flags)
{
    struct error err;

    if (apply_check_flags(flags, &err) < 0)
        return result_make(OPERATION_SESSION, &err);
    return ASK(session, "apply", "so so sb sb", "paths", list_of(paths), "exclude",
               list_of(excluded), "force", !!(flags & PINFOLD_APPLY_FORCE), "allow_protected",
               !!(flags & PINFOLD_APPLY_ALLOW_PROTECTED));
}

struct pinfold_result *pinfold_session_snapshot(struct pinfold_session *session)
{
    return job_finish(start_plain(session, "snapshot"));
}

struct pinfold_result *pinfold_session_restore(struct pinfold_session *session,
                                               const char *snapshot)
{
    return ASK(session, "restore", "so", "snapshot", request_bytes(snapshot));
}

/* If two threads start one at once, the later is dropped. */
static struct pinfold_job *find_events(struct pinfold_session *session)
{
    struct error ignored;

    for (struct pinfold_job *started = NULL; connection_lock(session, &ignored) == 0;) {
        struct pinfold_job *kept = session->events = session->events ? session->events : started;
        connection_unlock(session);
        if (kept && kept != started)
            pinfold_job_free(started);
        if (kept || !(started = start_plain(session, "events")))
            return kept;
    }
    return NULL;
}

struct pinfold_result *pinfold_session_next_event(struct pinfold_session *session, int timeout_ms)
{
    return job_next(find_events(session), timeout_ms, "event");
}
