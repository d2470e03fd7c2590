#include "base/net/upstream.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The lower-case one wins, as in curl and Python. */
static const char *either_case(const struct host *host, const char *lower, const char *upper)
{
    const char *value = host_variable(host, lower);

    return value && *value ? value : host_variable(host, upper);
}

static size_t percent_decode(struct span text, char *decoded)
{
    size_t size = 0;

    for (size_t i = 0; i < text.size; i++) {
        const char *at = text.data + i;
        if (*at == '%' && text.size - i > 2 && isxdigit((unsigned char)at[1]) &&
            isxdigit((unsigned char)at[2])) {
            decoded[size++] = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            i += 2;
        } else {
            decoded[size++] = *at;
        }
    }
    return size;
}

const char *proxy_authorization(const struct proxy *proxy, struct arena *arena)
{
    struct span user_info = proxy->user_info;
    OWNED_MEMORY char *plain = malloc(user_info.size + 1);

    if (!plain)
        return NULL;
    size_t size = percent_decode(user_info, plain);
    if (!memchr(user_info.data, ':', user_info.size))
        plain[size++] = ':';
    OWNED_MEMORY char *encoded = base64_encode(plain, size);
    return encoded ? arena_format(arena, "Basic %s", encoded) : NULL;
}

/* No message repeats the value, which may hold a password. */
static int parse_proxy(struct proxy *proxy, const char *variable, const char *url,
                       struct error *err)
{
    if (!url || !*url)
        return 0;
    struct span rest = span_trim(span_of(url), " \t\r\n");
    if (!span_take_prefix_nocase(&rest, "http://") && strstr(url, "://"))
        return fail(err, E_UPSTREAM_PROXY_INVALID, "%s does not name an http:// proxy", variable);
    const char *at = memrchr(rest.data, '@', rest.size);
    if (at) {
        proxy->user_info = span_take(&rest, (size_t)(at - rest.data));
        span_take(&rest, 1);
    }
    if (target_parse(&proxy->target, span_take_until(&rest, "/")) < 0)
        return fail(err, E_UPSTREAM_PROXY_INVALID, "%s has no valid host and port", variable);
    if (proxy->target.port == 0)
        proxy->target.port = 80;
    proxy->is_set = true;
    return 0;
}

int upstream_find(struct upstream *upstream, const struct host *host, struct error *err)
{
    const char *exceptions = either_case(host, "no_proxy", "NO_PROXY");
    /* Under CGI, HTTP_PROXY is a field of somebody's request. */
    const char *http = host_variable(host, "REQUEST_METHOD")
                           ? host_variable(host, "http_proxy")
                           : either_case(host, "http_proxy", "HTTP_PROXY");
    const char *https = either_case(host, "https_proxy", "HTTPS_PROXY");

    *upstream = (struct upstream){.exceptions = exceptions};
    if (parse_proxy(&upstream->https, "HTTPS_PROXY", https, err) < 0)
        return -1;
    struct error ignored;
    upstream->ignores_http = parse_proxy(&upstream->http, "HTTP_PROXY", http, &ignored) < 0;
    if (upstream->ignores_http)
        upstream->http = (struct proxy){0};
    return 0;
}

/* "*", a range of addresses, or a host with its subdomains, with or without a port. */
static bool is_excepted(struct span entry, const struct target *target)
{
    struct address_range range;
    struct target excepted;

    if (span_equals_nocase(entry, "*"))
        return true;
    if (address_range_parse(FORMAT(64, "%.*s", (int)entry.size, entry.data), &range) == 0)
        return target_is_address(target) && address_in_range(&target->address, &range);
    if (!span_take_prefix_nocase(&entry, "*."))
        span_take_prefix_nocase(&entry, ".");
    if (target_parse(&excepted, entry) < 0 || (excepted.port && excepted.port != target->port))
        return false;
    return target_same_host(&excepted, target) ||
           (!target_is_address(&excepted) && name_is_below(target->name, excepted.name));
}

struct route upstream_route(const struct upstream *upstream, const struct target *target,
                            enum traffic traffic)
{
    struct span rest = span_of(upstream->exceptions ? upstream->exceptions : "");

    if (target_is_loopback(target))
        return (struct route){0};
    for (; rest.size > 0; span_take(&rest, 1))
        if (is_excepted(span_take_until(&rest, ", \t"), target))
            return (struct route){0};
    if (traffic == TRAFFIC_HTTP && upstream->http.is_set)
        return (struct route){&upstream->http, .forwards = true};
    if (upstream->https.is_set)
        return (struct route){.proxy = &upstream->https};
    bool is_for_http_proxy = traffic == TRAFFIC_HTTP_TUNNEL && upstream->http.is_set;
    return (struct route){.proxy = is_for_http_proxy ? &upstream->http : NULL};
}
