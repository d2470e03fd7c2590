/* What the tracer saw. It writes to memory that the supervisor reads once the tracer is gone. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

#define TRACE_MAX_DENIALS 1000
#define TRACE_MAX_SIGHTINGS 200000

enum sighting_kind {
    DENIED_READ,
    DENIED_WRITE,
    DENIED_SYSCALL,
    /* Only with `records_uses`. The target is a path as it was named, made absolute. */
    USED_LOOK, /* its existence or attributes */
    USED_READ,
    USED_WRITE,
    SIGHTING_KIND_COUNT
};

struct sighting {
    enum sighting_kind kind;
    unsigned count;
    const char *target;
    const char *hint;
};

struct sightings {
    struct sighting *items; /* in the order in which they were first seen */
    size_t count;
    unsigned denials_omitted; /* attempts that there was no room for */
    unsigned uses_omitted;
};

bool sighting_is_denial(enum sighting_kind kind);
const char *sighting_kind_name(enum sighting_kind kind);

struct logbook;

/* In shared memory, of which only what is used costs anything. NULL if there is none. */
struct logbook *logbook_new(void) MUST_CHECK;
void logbook_free(struct logbook *logbook);

void logbook_record(struct logbook *logbook, enum sighting_kind kind, const char *target,
                    const char *hint);

/* Copies it, trusting nothing in it, and blots out `secrets`. Fails when memory runs out. */
int logbook_read(const struct logbook *logbook, const struct strings *secrets, struct arena *arena,
                 struct sightings *sightings) MUST_CHECK;
