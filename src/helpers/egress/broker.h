/* The broker's state, shared by its parts. One thread serves everything, and never blocks. */
#pragma once

#include "helpers/egress/authorize.h"
#include "helpers/egress/resolver.h"
#include "sandbox/namespace/backend.h"

struct broker {
    const struct launch *launch;
    struct authorizer authorizer;
    struct resolver resolver;
    int routes;
    int sandbox; /* where sockets inside are ordered; see sandbox/namespace/broker_sockets.h */

    /* listeners.c */
    int listeners; /* an epoll of the listeners */
    struct listener *last_listener;
    size_t listener_count;
    int name_stub;
    int refusals[2];

    /* connection.c */
    int traffic; /* an epoll of the connections */
    struct connection *connections;
    size_t connection_count;
    double last_traffic;

    size_t descriptor_limit;
    bool short_of_descriptors; /* accepting pauses until the next tick */
};

/* What the supervisor reads when the broker has ended. */
struct broker_notes {
    struct error error; /* why it did not start */
    struct ledger ledger;
};

/* Confines this process, and serves until init has gone. */
_Noreturn void broker_main(const struct launch *launch, int setup, int link,
                           struct broker_notes *notes);
