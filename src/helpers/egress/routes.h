/* Asking the host's routing table whether an address is its own. No packet is sent. */
#pragma once

#include "base/net/address.h"

int routes_open(void) MUST_CHECK;

/* `context` points to the descriptor. True as well if there is no telling. */
bool routes_is_own(const struct address *address, void *context);
