/* Listeners of a probe's own, which tell whether a payload's token reached them. */
#pragma once

#include "probe/lab.h"

#include <sys/socket.h>

/* On a free port of 127.0.0.1, which it stores in `port`. */
int lab_listen_on_loopback(struct lab *lab, long *port);

int lab_listen(struct lab *lab, const struct sockaddr *address, socklen_t size);

/* A connected socket, or -1. */
int lab_connect_loopback(long port);

/* These connect and send the token. A failure is noted as the cause. */
void lab_call(struct lab *lab, const struct sockaddr *address, socklen_t size);
void lab_call_loopback(struct lab *lab, long port);

/* Whether the next waiting connection brings the token; confined, whether there is one at all. */
bool lab_was_called(const struct lab *lab, int listener);

/* By the token alone, for an attempt that may connect but must not be heard. */
bool lab_was_told(const struct lab *lab, int listener);
