/* How a run ended. Only the captured streams come from the command; see docs/result.md. */
#pragma once

#include "base/json.h"

#include "runtime/access_log.h"
#include "runtime/capture.h"
#include "sandbox/backend.h"
#include "workspace/stage/changes.h"

#define EXIT_TIMEOUT 124
#define EXIT_NOT_STARTED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

enum status {
    STATUS_OK,
    STATUS_NONZERO,
    STATUS_SIGNALED,
    STATUS_TIMEOUT,
    STATUS_CANCELLED,
    STATUS_LIMIT,
    STATUS_REFUSED,
    STATUS_ERROR,
};

struct usage {
    double wall_ms;
    double cpu_ms;
    long max_rss_kb;
};

struct result {
    const struct backend *backend; /* NULL if none was chosen */
    enum status status;
    int exit_code;     /* pinfold's own */
    int signal;        /* or 0 */
    const char *limit; /* or NULL */
    struct capture output[STREAM_COUNT];
    bool truncated;
    struct usage usage;
    const struct plan *plan; /* that was in force; NULL if the command was not executed */
    control_set wanted;
    control_set applied;                   /* as recorded by the code that applied each */
    const char *shortfalls[CONTROL_COUNT]; /* why one does not hold in full */
    struct strings lapsed_masks;           /* each says which, and why */
    struct strings lapsed_protections;
    struct access_log network;
    struct access_log trace;
    json_t *published;      /* when the job ended; NULL for none */
    struct changes changes; /* they belong to the plan */
    struct error error;     /* its code is E_NONE if there is none */
};

const char *status_name(enum status status);

/* Sets the status and exit code that go with `result->error`. */
void result_fail(struct result *result);

/* For a failure to deliver what a run made. It hides no other outcome, but it is no success. */
void result_fail_afterwards(struct result *result, const struct error *err);

uint64_t result_count_omitted_denials(const struct result *result);

/* NULL when memory runs out. */
json_t *result_to_json(const struct result *result, bool with_streams) MUST_CHECK;

void result_release(struct result *result);
