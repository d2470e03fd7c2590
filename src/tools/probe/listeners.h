/* Listeners of a probe's own, which tell whether a payload's token reached them. */
#pragma once

#include "tools/probe/fixture.h"

#include <sys/socket.h>

/* On a free port of 127.0.0.1, which it stores in `port`. */
int fixture_listen_on_loopback(struct fixture *fixture, long *port);

int fixture_listen(struct fixture *fixture, const struct sockaddr *address, socklen_t size);

/* A connected socket, or -1. */
int fixture_connect_loopback(long port);

/* These connect and send the token. A failure is noted as the cause. */
void fixture_call(struct fixture *fixture, const struct sockaddr *address, socklen_t size);
void fixture_call_loopback(struct fixture *fixture, long port);

/* Whether the next waiting connection brings the token; confined, whether there is one at all. */
bool fixture_was_called(const struct fixture *fixture, int listener);

/* By the token alone, for an attempt that may connect but must not be heard. */
bool fixture_was_told(const struct fixture *fixture, int listener);
