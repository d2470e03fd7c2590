/* The processes of a session: the spawner, and those that it makes. */
#include "runtime/session/private.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Without a /dev of its own, a sandbox gets a terminal of the host's. */
static int open_host_terminal(const struct winsize *size, int *master, int *slave)
{
    if ((*master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        unlockpt(*master) < 0 || ioctl(*master, TIOCSWINSZ, size) < 0)
        return -1;
    return (*slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ? -1 : 0;
}

/* Only a pipe's owner can open it as /dev/stdin. */
static int open_input_pipe(const struct plan *plan, int *ours, int *theirs)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *theirs = ends[0];
    *ours = ends[1];
    if (plan->is_other_user && fchown(*ours, plan->identity.uid, (gid_t)-1) < 0)
        return -1;
    return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int connect_streams(struct slot *slot, const struct task *task, int *theirs)
{
    const struct plan *plan = &slot->job.sandbox->plan;
    const struct job_request *request = &slot->job.request;
    struct streams *streams = &slot->job.streams;

    if (request->pty.is_wanted && !plan->abilities.own_root) {
        fd_close(&streams->each[STREAM_OUT].source);
        streams->each[STREAM_OUT].is_terminal = true;
        if (open_host_terminal(&request->pty.size, &streams->each[STREAM_OUT].source, theirs) < 0)
            return -1;
        streams->fds[0] = streams->fds[1] = streams->fds[2] = *theirs;
    } else if (task && request->has_input && !request->pty.is_wanted && !task->piped[0]) {
        if (open_input_pipe(plan, &slot->input, theirs) < 0)
            return -1;
        streams->fds[0] = *theirs;
    }
    for (int fd = 0; task && fd < 2; fd++)
        streams->fds[fd] = task->piped[fd] ? task->piped[fd] : streams->fds[fd];
    return 0;
}

/* Each failure goes into the slot's result, and leaves its job done. */
static struct slot *start(struct session *session, const struct job_request *request,
                          struct task *task)
{
    struct slot *slot = calloc(1, sizeof(*slot));
    OWNED_FD int theirs = -1;
    struct error err;

    if (!slot)
        return NULL;
    slot->next = session->slots;
    slot->input = -1;
    slot->task = task;
    session->slots = slot;
    struct job *job = &slot->job;
    struct job_options options = {true, .request = request, .input = session->nothing};
    if (job_open(job, &session->sandbox, &options, &slot->result, &err) < 0 ||
        (connect_streams(slot, task, &theirs) < 0 &&
         fail_setup(&err, "cannot make the command's streams"))) {
        streams_handed_over(&job->streams);
        job_abort(job, &err);
        return slot;
    }
    job->streams.leftovers = &session->leftovers;
    job->spawner = request->is_spawned ? &(*slot_spawner(session, request))->job : NULL;
    job_start(job);
    return slot;
}

struct slot *slot_start(struct session *session, struct task *task)
{
    struct job_request request =
        task ? task->request : (struct job_request){.narrowing = session->narrowing};

    request.is_spawned = true;
    return start(session, &request, task);
}

struct slot *slot_start_spawner(struct session *session)
{
    struct job_request request = {.is_spawner = true,
                                  .descriptor_limit = session->descriptor_limit.rlim_cur};

    return start(session, &request, NULL);
}

struct slot **slot_spawner(struct session *session, const struct job_request *request)
{
    return request->is_builtin && !session->sandbox.plan.abilities.own_processes
               ? &session->builtin_spawner
               : &session->spawner;
}

bool slot_is_ready(const struct slot *slot)
{
    const struct job *job = &slot->job;

    if (!job->status || job->status->has_exited || job->ended_by_us || job->channel_has_ended)
        return false;
    return job->request.is_spawner ? job->was_executed
                                   : job->status->is_adopted && !job_awaits_word(job);
}

void slots_watch(struct session *session, struct loop *loop)
{
    for (struct slot *slot = session->slots; slot; slot = slot->next) {
        slot->job.streams.is_paused = slot->task && slot->task->is_paused;
        job_watch(&slot->job, loop);
    }
}

/* A command can stop the processes that are pinfold's, and so can a suspension. */
static void keep_going(const struct session *session, struct slot *slot)
{
    struct job *job = &slot->job;

    if (!job->status || !job->status->stopped_by)
        return;
    job->status->stopped_by = 0;
    job_hear(job);
    if (job->request.is_spawner || !job->was_executed ||
        (job->request.is_builtin && (!session->urgent || session->urgent == slot->task)))
        job_tell_value(job, MESSAGE_SIGNAL, SIGCONT);
}

/* The network's denials, and the trace's, go to the next result. */
static void note_end_of_spawner(struct session *session, struct slot *slot)
{
    job_conclude(&slot->job);
    if (!slot->job.was_executed && !session->is_ending)
        session->spawner_error = slot->result.error;
}

/* The processes that a spawner made can open files only for as long as its tracer runs. */
static bool is_kept_for_tracer(struct session *session, struct slot *slot)
{
    if (!job_is_done(&slot->job) || !slot->job.was_executed || session->is_ending ||
        slot->job.tracer.child.pid == 0 || !helper_is_running(&slot->job.tracer))
        return false;
    session->spawner = session->spawner == slot ? NULL : session->spawner;
    return true;
}

void slots_serve(struct session *session)
{
    for (struct slot *slot = session->slots, *next; slot; slot = next) {
        struct job *job = &slot->job;
        next = slot->next;
        job_serve(job);
        keep_going(session, slot);
        if (slot->task || is_kept_for_tracer(session, slot))
            continue;
        if (job_is_done(job) && job->request.is_spawner)
            note_end_of_spawner(session, slot);
        if (job_is_done(job))
            slot_remove(session, slot);
        else if (!job->request.is_spawner && slot != session->spare && slot_is_ready(slot))
            job_end(job, STATUS_CANCELLED, false);
    }
}

void slot_remove(struct session *session, struct slot *slot)
{
    struct slot **link = &session->slots;

    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    session->spawner = session->spawner == slot ? NULL : session->spawner;
    session->builtin_spawner = session->builtin_spawner == slot ? NULL : session->builtin_spawner;
    session->spare = session->spare == slot ? NULL : session->spare;
    job_close(&slot->job);
    json_decref(slot->id);
    result_release(&slot->result);
    fd_close(&slot->input);
    free(slot);
}
