/*
 * No proxy URL puts a line of its own into a request, or its password into a message. The input's
 * first line is HTTPS_PROXY, and the rest is NO_PROXY.
 */
#include "fuzz.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/net/upstream.h"

static char *setting(struct arena *arena, const char *name, struct span value)
{
    char *text = arena_format(arena, "%s=%.*s", name, (int)value.size, value.data);

    REQUIRE(text);
    return text;
}

static void check_authorization(const char *value)
{
    OWNED_MEMORY char *plain = malloc(strlen(value));

    REQUIRE(plain && strncmp(value, "Basic ", 6) == 0);
    ssize_t size = base64_decode(value + 6, plain);
    REQUIRE(size > 0 && memchr(plain, ':', (size_t)size));
}

static void check_exceptions(struct upstream upstream, struct arena *arena)
{
    static const struct target TARGETS[] = {{"www.a.test", .port = 443},
                                            {"", IPV4(192, 0, 2, 1), 80}};
    struct upstream with_star = upstream;

    with_star.exceptions =
        arena_format(arena, "%s,*", upstream.exceptions ? upstream.exceptions : "");
    REQUIRE(with_star.exceptions);
    for (enum traffic traffic = 0; traffic <= TRAFFIC_OTHER; traffic++) {
        REQUIRE(
            !upstream_route(&upstream, &(struct target){"localhost", .port = 80}, traffic).proxy);
        for (size_t i = 0; i < COUNT_OF(TARGETS); i++) {
            REQUIRE(!upstream_route(&with_star, &TARGETS[i], traffic).proxy);
            REQUIRE((upstream.exceptions && upstream.exceptions[0]) ||
                    upstream_route(&upstream, &TARGETS[i], traffic).proxy);
        }
    }
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct span url = span_take_until(&input, "\n");
    struct upstream upstream;
    struct error err;

    span_take(&input, 1);
    char *environment[] = {setting(&arena, "HTTPS_PROXY", url), setting(&arena, "NO_PROXY", input),
                           NULL};
    if (upstream_find(&upstream, &(struct host){.environment = environment}, &err) < 0) {
        REQUIRE(err.code == E_UPSTREAM_PROXY_INVALID && !strstr(err.message, "hunter2"));
        return;
    }
    if (!upstream.https.is_set)
        return;
    REQUIRE(upstream.https.target.port != 0);
    fuzz_check_target(&upstream.https.target);
    if (upstream.https.user_info.data)
        check_authorization(proxy_authorization(&upstream.https, &arena));
    check_exceptions(upstream, &arena);
}
