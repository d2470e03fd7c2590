/* The TCP ports on which something listens on the host. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

struct port_set;

/* Reads /proc, so it comes before the broker is confined. NULL, with errno, if it fails. */
struct port_set *host_ports_find(struct arena *arena);

/* The lowest above `port`, or 0. */
uint16_t port_set_next(const struct port_set *set, uint16_t port);
