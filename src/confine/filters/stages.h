/*
 * A filter is a row of stages, put together at launch. A call that a stage allows goes on to the
 * next, and one that passes them all reaches the kernel. rules.c says what each stage holds.
 */
#pragma once

enum filter_stage {
    /* These judge every call, and come first. */
    STAGE_KNOWN_CALLS,
    STAGE_INIT,
    STAGE_BROKER,
    STAGE_TRACER,

    STAGE_BAD_ARGUMENTS,
    STAGE_SOCKETS,
    STAGE_SOCKET_PAIRS,
    STAGE_SETUID_FILES,
    STAGE_SETID_FILES,
    STAGE_NO_CHILDREN,
    STAGE_NO_PTRACE,
    /* Without namespaces. */
    STAGE_SHARED_HOST,
    STAGE_IOCTLS,
    STAGE_NO_INTERNET,
    STAGE_NO_UNIX_SOCKETS,

    /* These hand calls to a listener, and come last, so that they see nothing that is refused. */
    STAGE_TRACE,
    STAGE_WARDEN,
    STAGE_PROXY_ONLY,
    STAGE_DATAGRAM_PAIRS,
    STAGE_UNSCOPED_SIGNALS,
    STAGE_COUNT
};

#define WITH(stage) (1U << (stage))
