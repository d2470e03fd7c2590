/*
 * A view of the host that remembers what it was asked. Planning walks the same directories many
 * times, so this saves it most of its calls; and it tells later whether a plan is still current.
 */
#pragma once

#include "base/host.h"

struct host_cache {
    struct host host; /* first, so that its functions can find the rest */
    const struct host *real;
    struct cache_state *state;
};

/* With `for_later`, it also notes what host_cache_is_current needs of listings and files. */
int host_cache_open(struct host_cache *cache, const struct host *real, bool for_later,
                    struct error *err) MUST_CHECK;

/* Whether every answer would be the same now, mounts aside. False if that cannot be told. */
bool host_cache_is_current(const struct host_cache *cache);

/* Takes one that is zeroed too. */
void host_cache_close(struct host_cache *cache);
