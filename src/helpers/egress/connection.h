/* A client, the server that it is joined to, and the bytes between them. */
#pragma once

#include "helpers/egress/broker.h"

enum listener_kind {
    LISTENER_PROXY,
    LISTENER_TRANSPARENT, /* inside, for one allowed target */
    LISTENER_NAME_STUB,
    LISTENER_PUBLISHED, /* the supervisor's, on the host, for a port inside */
};

bool connections_have_room(const struct broker *broker);

/* Takes over `client`. */
void connection_open(struct broker *broker, int client, enum listener_kind kind,
                     const struct target *target);

/* Serves those that have events in `broker->traffic`. */
void connections_serve(struct broker *broker);

/* Serves those whose deadline has passed, or that wait for a name. */
void connections_tick(struct broker *broker);

/* Once the sandbox is gone: closes those that have none of its bytes left to deliver. */
void connections_close_finished(struct broker *broker);
