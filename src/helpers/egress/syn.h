/*
 * Transparent connections where every port, or every public address, is allowed. Nobody can listen
 * on all of those. So the sandbox's route leaves a SYN unanswered, the broker sees it on a raw
 * socket, and connects to the client from the address that it asked for: to TCP, that is one
 * connection, opened from both ends at once (RFC 9293, 3.5). IPv6 has no such route.
 */
#pragma once

#include "helpers/egress/broker.h"

/* Returns the socket for `broker->syns`. */
int syn_open(const struct broker *broker) MUST_CHECK;

void syn_answer(struct broker *broker);
