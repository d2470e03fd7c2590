/* The caller's own proxy, from HTTPS_PROXY and NO_PROXY, which the broker goes through. */
#pragma once

#include "base/host.h"
#include "base/net/target.h"

struct upstream {
    bool is_set;
    struct target target;
    struct span user_info; /* "user:password" as in the URL, or no data; in the caller's variable */
    const char *exceptions; /* NO_PROXY */
};

int upstream_find(struct upstream *upstream, const struct host *host, struct error *err) MUST_CHECK;

/* The value of Proxy-Authorization, for an upstream with user info; NULL if memory runs out. */
const char *upstream_authorization(const struct upstream *upstream, struct arena *arena);

bool upstream_carries(const struct upstream *upstream, const struct target *target);
