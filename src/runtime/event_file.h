/* The file that --events names: a reader of the ring that never holds up the loop. */
#pragma once

#include "base/host.h"
#include "base/loop.h"
#include "policy/policy.h"
#include "runtime/events.h"

/* A regular file then takes no more until it is closed, so that a command cannot fill the disk. */
#define EVENT_FILE_MAX_BYTES ((uint64_t)256 << 20)

/* Zeroed, it is closed, and watching, serving and closing it do nothing. */
struct event_file {
    const struct events *events;
    struct event_cursor cursor;
    int fd;
    bool is_regular;
    int failure; /* the errno that ended the writing; or 0 */
    short ready;
    uint64_t written;
    char batch[EVENT_MAX_SIZE]; /* whole lines */
    size_t batch_size;
    size_t batch_done;
};

/*
 * Call it before the policy is planned: it sets `policy->events`, by which each plan keeps the file
 * from the command. With `shares_streams`, commands get pinfold's own stdout and stderr.
 */
int event_file_open(struct event_file *file, const struct events *events, const char *path,
                    struct policy *policy, const struct host *host, bool shares_streams,
                    struct error *err) MUST_CHECK;

void event_file_watch(struct event_file *file, struct loop *loop);
void event_file_serve(struct event_file *file);

/* Gives the reader a moment for the rest. Fails if writing did, unless the reader had gone. */
int event_file_close(struct event_file *file, struct error *err) MUST_CHECK;
