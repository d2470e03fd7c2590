/* The name stub's UDP socket, which the broker serves or, if there is none, a helper of its own. */
#pragma once

#include "helpers/egress/dns.h"

struct query {
    struct socket_address asker;
    struct dns_reply reply;
};

/* Takes a query and works out the reply; false if none is waiting. */
bool name_stub_receive(int stub, struct authorizer *authorizer, struct query *query);
void name_stub_reply(int stub, const struct query *query);

/* An authorizer's `report`. */
void report_denial(const struct denial *denial);

/* Refuses and reports every name. It is sent the socket, and no settings. */
_Noreturn void name_stub_main(void);
