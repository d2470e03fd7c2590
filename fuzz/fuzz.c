#include "fuzz.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct span){(const char *)data, size, false});
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

char *fuzz_text(struct span bytes)
{
    char *text = strndup(bytes.data, bytes.size);

    REQUIRE(text);
    return text;
}

struct span fuzz_start(struct span bytes, size_t size)
{
    REQUIRE(size <= bytes.size);
    return span_take(&bytes, size);
}

bool fuzz_agree(struct span left, struct span right)
{
    return memcmp(left.data, right.data, MIN(left.size, right.size)) == 0;
}

void fuzz_check_target(const struct target *target)
{
    struct target_text text = target_format(target);
    struct span name = span_of(target->name);
    struct target again;

    REQUIRE(span_has_only(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."));
    REQUIRE(name.size == 0 || (name.data[0] != '.' && name.data[name.size - 1] != '.'));
    REQUIRE(!strstr(target->name, ".."));
    REQUIRE(target_parse(&again, span_of(text.text)) == 0);
    REQUIRE(target_same_host(&again, target) && again.port == target->port);
}

struct authorizer fuzz_authorizer(void)
{
    static const char *const ALLOW[] = {"a.test", "*.b.test", "c.test:22", "192.0.2.1:8080",
                                        "localhost:5432"};
    static struct arena arena;
    static struct network network;

    struct error err;

    if (network.allow.count == 0) {
        for (size_t i = 0; i < COUNT_OF(ALLOW); i++)
            REQUIRE(host_rules_add(&network.allow, &arena, ALLOW[i], true, &err) == 0);
        REQUIRE(host_rules_add(&network.deny, &arena, "no.b.test", false, &err) == 0);
    }
    return (struct authorizer){.network = &network};
}

bool fuzz_is_allowed(const struct target *target)
{
    static const struct {
        const char *pattern;
        uint16_t port;
    } OPEN[] = {
        {"a.test", 80},      {"a.test", 443},     {"?*.b.test", 80},
        {"?*.b.test", 443},  {"c.test", 22},      {"192.0.2.1", 8080},
        {"localhost", 5432}, {"127.0.0.1", 5432}, {"::1", 5432},
    };
    struct address_text address = address_format(&target->address);
    const char *host = target_is_address(target) ? address.text : target->name;

    for (size_t i = 0; i < COUNT_OF(OPEN); i++)
        if (fnmatch(OPEN[i].pattern, host, 0) == 0 &&
            (target->port == 0 || target->port == OPEN[i].port))
            return strcmp(host, "no.b.test") != 0;
    return false;
}

void authorizer_release(struct authorizer *authorizer)
{
    arena_release(&authorizer->arena);
}
