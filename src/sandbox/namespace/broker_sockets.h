/*
 * What scoped egress needs in the sandbox's network namespace. The broker stays outside it, and
 * asks for sockets that were made inside: a socket keeps the namespace of its birth.
 */
#pragma once

#include "base/error.h"

/* One byte, from the broker. Each but the last is answered with a descriptor, or with none. */
enum socket_order {
    ORDER_TCP4,
    ORDER_TCP6,
    ORDER_UDP4,
    ORDER_RAW4, /* these two need a capability, so only set-up can fill them */
    ORDER_RAW6,
    ORDER_NO_MORE,
};

/* Makes every address local, so that the broker can listen on any, and see others refused. */
int plumbing_route_all(struct error *err) MUST_CHECK;

/* Fills one order. Returns 1 if more may come, 0 after ORDER_NO_MORE, -1 if the broker is gone. */
int plumbing_serve(int broker) MUST_CHECK;

/* The broker's side of that. */
int plumbing_order(int sandbox, enum socket_order order) MUST_CHECK;
