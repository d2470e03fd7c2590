/* One text as a host rule, a range and a published port. Each means what it is shown to mean. */
#include "fuzz.h"

#include "base/io.h"

#include <arpa/inet.h>

static void check_host_rule(const char *text, struct arena *arena)
{
    struct network network = {0};
    struct error err;

    if (host_rules_add(&network.allow, arena, text, true, &err) < 0) {
        REQUIRE(network.allow.count == 0 && err.code != E_NONE && err.message[0]);
        return;
    }
    struct host_rule rule = network.allow.items[0];
    struct rule_text shown = host_rule_format(&rule);
    fuzz_check_target(&rule.target);
    REQUIRE(!rule.subdomains || strchr(rule.target.name, '.'));
    REQUIRE(network_allows(&network, &rule.target) == !rule.subdomains);
    /* The resolver must not take for an address what the rules took for a name. */
    REQUIRE(!inet_aton(rule.target.name, NULL));

    REQUIRE(host_rules_add(&network.deny, arena, shown.text, false, &err) == 0);
    const struct host_rule *again = &network.deny.items[0];
    REQUIRE(target_same_host(&again->target, &rule.target));
    REQUIRE(again->target.port == rule.target.port && again->subdomains == rule.subdomains);
    REQUIRE(!network_allows(&network, &rule.target));
}

static void check_range(const char *text, struct arena *arena)
{
    struct address_ranges ranges = {0};
    struct address again;
    struct error err;

    if (address_ranges_add(&ranges, arena, text, &err) < 0)
        return;
    const struct address_range *range = &ranges.items[0];
    struct address_text shown = address_format(&range->base);
    REQUIRE(range->bits <= 128);
    REQUIRE(address_parse(shown.text, &again) == 0 && address_equal(&again, &range->base));
    /* A range that is written as IPv6 and is wider than all of IPv4 covers none of that. */
    REQUIRE(address_in_range(&again, range) == (range->bits >= 96 || !address_is_ipv4(&again)));
}

static void check_publication(const char *text, struct arena *arena)
{
    struct publications list = {0};
    struct error err;

    if (publications_add(&list, arena, text, &err) < 0)
        return;
    const char *colon = strchr(text, ':');
    REQUIRE(list.items[0].host_port == strtoul(text, NULL, 10));
    REQUIRE(list.items[0].port != 0);
    REQUIRE(list.items[0].port == strtoul(colon ? colon + 1 : text, NULL, 10));
    REQUIRE(publications_add(&list, arena, text, &err) == 0 && list.count == 1);
}

void fuzz(struct span input)
{
    SCOPED(arena_release) struct arena arena = {0};
    OWNED_MEMORY char *text = fuzz_text(input);

    check_host_rule(text, &arena);
    check_range(text, &arena);
    check_publication(text, &arena);
}
