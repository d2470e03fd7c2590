/* The events of a job. */
#include "runtime/job.h"

#include <string.h>

#define MAX_WORDS 256

static json_t *argv_to_json(const struct strings *argv, const struct strings *secrets)
{
    json_t *list = json_array();
    size_t size = 0;

    for (size_t i = 0; i < argv->count && i < MAX_WORDS && size < EVENT_MAX_SIZE; i++) {
        size += strlen(argv->items[i]);
        json_array_append_new(list, event_text(argv->items[i], secrets));
    }
    return list;
}

/* An event may cut what it is given. */
static json_t *copy_id(const struct job *job)
{
    return job->id ? json_deep_copy(job->id) : NULL;
}

void job_note_start(struct job *job, const struct strings *argv)
{
    struct events *events = job->sandbox->events;

    if (!events)
        return;
    job->number = ++events->job_count;
    job->tracer.audience = (struct audience){events, job->number};
    job->noted_argv = argv_to_json(argv, &job->sandbox->plan.secrets);
    job->has_more_words = json_array_size(job->noted_argv) < argv->count;
    events_add(events, "started", "{sI so* so so*}", "job", (json_int_t)job->number, "id",
               copy_id(job), "argv", json_deep_copy(job->noted_argv), "truncated",
               job->has_more_words ? json_true() : NULL);
}

void job_note_limit(struct job *job, const char *limit)
{
    if (job->noted_argv)
        events_add(job->sandbox->events, "limit", "{sI so* ss}", "job", (json_int_t)job->number,
                   "id", copy_id(job), "limit", limit);
}

void job_note_end(struct job *job)
{
    const struct result *result = job->result;

    if (!job->noted_argv)
        return;
    events_add(job->sandbox->events, "ended", "{sI so* so ss si so ss? so*}", "job",
               (json_int_t)job->number, "id", copy_id(job), "argv", job->noted_argv, "status",
               status_name(result->status), "exit_code", result->exit_code, "signal",
               result->signal ? json_integer(result->signal) : json_null(), "error",
               result->error.code == E_NONE ? NULL : code_info(result->error.code)->name,
               "truncated", job->has_more_words ? json_true() : NULL);
    job->noted_argv = NULL;
}
