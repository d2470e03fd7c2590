/* The caller's own proxy, from HTTPS_PROXY and NO_PROXY, which the broker goes through. */
#pragma once

#include "base/host.h"
#include "base/net/target.h"

struct upstream {
    bool is_set;
    struct target target;
    const char *authorization; /* the value of Proxy-Authorization, or NULL */
    const char *exceptions;    /* NO_PROXY */
};

int upstream_find(struct upstream *upstream, const struct host *host, struct arena *arena,
                  struct error *err) MUST_CHECK;

bool upstream_carries(const struct upstream *upstream, const struct target *target);
