/* What a helper has reported, counted by kind and target, and with credentials redacted. */
#pragma once

#include "base/json.h"
#include "base/report.h"
#include "plan/plan.h"
#include "runtime/events.h"

#define NETWORK_MAX_DENIALS 100
#define TRACE_MAX_DENIALS 1000
#define TRACE_MAX_ACCESSES 200000

struct access {
    enum report_kind kind;
    unsigned count;
    const char *target;
    const char *hint;
};

/* Starts zeroed. */
struct access_log {
    struct access *items; /* in the order in which they were first seen */
    size_t count;
    unsigned denials_omitted; /* attempts that there was no room for */
    unsigned uses_omitted;
    size_t denial_count;
    size_t text_size;
    json_t *index; /* as a hash table: from kind and target to the item's number */
    struct arena arena;
};

/* Where each denial is told as it happens, whether or not the log has room for it. */
struct audience {
    struct events *events; /* or NULL */
    uint64_t job;          /* or 0 */
};

bool access_is_denial(enum report_kind kind);
const char *access_kind_name(enum report_kind kind);

/* Leaves out a denial that is not the sandbox's, but the file's own. */
void access_log_add(struct access_log *log, const struct plan *plan,
                    const struct helper_report *report, struct audience audience);

void access_log_release(struct access_log *log);
