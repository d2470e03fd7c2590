/* The caller's own proxies, from http_proxy, https_proxy and no_proxy, which the broker uses. */
#pragma once

#include "base/host.h"
#include "base/net/target.h"

struct proxy {
    bool is_set;
    struct target target;
    struct span user_info; /* "user:password" as in the URL, or no data; in the caller's variable */
    const char *authorization; /* only in the broker: what proxy_authorization makes of that */
};

struct upstream {
    struct proxy http;
    struct proxy https;
    const char *exceptions; /* no_proxy */
    bool ignores_http;      /* http_proxy is set to something that cannot be used */
};

enum traffic {
    TRAFFIC_HTTP,        /* a plain request, which a proxy can forward */
    TRAFFIC_HTTP_TUNNEL, /* one that needs a tunnel */
    TRAFFIC_OTHER,
};

struct route {
    const struct proxy *proxy; /* NULL to connect directly */
    bool forwards;             /* it is sent the request itself, and no CONNECT */
};

int upstream_find(struct upstream *upstream, const struct host *host, struct error *err) MUST_CHECK;

/* The value of Proxy-Authorization, for a proxy with user info; NULL if memory runs out. */
const char *proxy_authorization(const struct proxy *proxy, struct arena *arena);

struct route upstream_route(const struct upstream *upstream, const struct target *target,
                            enum traffic traffic);
