/* The sockets of connections, in the broker's edge-triggered epoll. */
#pragma once

#include "helpers/egress/broker.h"

/* From here on, closing the socket resets it: a broker that dies ends no stream cleanly. */
int traffic_watch(const struct broker *broker, int fd, void *owner) MUST_CHECK;

/* Has its events delivered again, for a connection that gave way to the others. */
void traffic_requeue(const struct broker *broker, int fd, void *owner);

/* Takes -1 too. */
void traffic_close(const struct broker *broker, int *fd, bool cleanly);
