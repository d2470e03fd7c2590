/* A session's server: requests from its clients go to the session, and replies come back. */
#pragma once

#include "runtime/event_file.h"
#include "runtime/session/session.h"

struct session_service {
    struct policy policy; /* a shallow copy */
    const struct host *host;
    const struct platform *platform;
    int listener;            /* taken over; or -1, for one client on stdin and stdout */
    int lifeline;            /* or -1; the session ends once this is readable or hung up */
    uint64_t idle_ms;        /* or 0 */
    const char *events_path; /* or NULL */
};

/* Returns when the session has ended; also in each fork of it, which is another process. */
int session_server_run(struct session_service service, struct error *err) MUST_CHECK;

/*
 * Starts a process that belongs to nobody, with /dev/null for its streams and no descriptors but
 * `keep`. Returns 0 in that process, and 1 in the caller.
 */
int session_detach(const struct fd_list *keep, struct error *err) MUST_CHECK;
