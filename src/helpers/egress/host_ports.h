/* Where something listens for TCP on the host. */
#pragma once

#include "base/arena.h"
#include "base/net/rules.h"

struct host_ports {
    struct target *items;
    size_t count;
};

/* Reads /proc, so it comes before the broker is confined. Sets errno if it fails. */
int host_ports_find(struct host_ports *ports, struct arena *arena) MUST_CHECK;

/* Whether the listener has the rule's address, or all of the host's. */
bool host_port_serves(const struct target *listener, const struct host_rule *rule);
