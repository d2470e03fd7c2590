/* Which addresses a name may lead to. No I/O: the caller says which are the host's own. */
#pragma once

#include "base/net/rules.h"

typedef bool own_address_test(const struct address *address, void *context);

/*
 * Whether the address, and every IPv4 address wrapped in it, is public and not the host's own, or
 * else lies in one of `allowed`.
 */
bool guard_passes(const struct address *address, const struct address_ranges *allowed,
                  own_address_test *is_own, void *context);

/* Stores the IPv4 addresses that a tunnel or translator would take this one to. */
size_t guard_unwrap(const struct address *address, struct address inner[2]);
