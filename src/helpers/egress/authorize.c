#include "helpers/egress/authorize.h"

#include "base/text.h"

#include <string.h>

/* The last byte runs from 1 to 128, since some programs distrust .0 and .255. */
static struct address fake_address_at(size_t index)
{
    return (struct address)IPV4(198, 18, (uint8_t)(index / 128), (uint8_t)(index % 128 + 1));
}

int authorizer_fake_address(struct authorizer *authorizer, const char *name,
                            struct address *address)
{
    size_t index = 0;

    while (index < authorizer->names.count && strcmp(authorizer->names.items[index], name) != 0)
        index++;
    if (index == authorizer->names.count &&
        (index == MAX_FAKE_ADDRESSES || strings_add(&authorizer->names, &authorizer->arena,
                                                    arena_copy(&authorizer->arena, name)) < 0))
        return -1;
    *address = fake_address_at(index);
    return 0;
}

static void restore_name(const struct authorizer *authorizer, struct target *target)
{
    const uint8_t *bytes = target->address.bytes;
    size_t index = (size_t)bytes[14] * 128 + (uint8_t)(bytes[15] - 1);
    struct address fake = fake_address_at(index);

    if (index < authorizer->names.count && address_equal(&target->address, &fake)) {
        target->address = (struct address){0};
        text_append(target->name, sizeof(target->name), "%s", authorizer->names.items[index]);
    }
}

void authorizer_deny(struct authorizer *authorizer, const struct target *target, const char *format,
                     ...)
{
    struct denial *last = &authorizer->last;
    va_list args;

    *last = (struct denial){0};
    text_format(last->target, sizeof(last->target), "%s", target_format(target).text);
    va_start(args, format);
    text_append_list(last->hint, sizeof(last->hint), format, args);
    va_end(args);
    if (authorizer->report)
        authorizer->report(last);
}

static void record_denied_by(struct authorizer *authorizer, const struct target *target,
                             const struct host_rule *rule)
{
    authorizer_deny(authorizer, target, "drop --deny-host %s",
                    shell_quote(host_rule_format(rule).text).text);
}

static const struct host_rule *find_denial(const struct authorizer *authorizer,
                                           const struct address *address, uint16_t port)
{
    struct address all[3] = {*address};
    size_t count = 1 + guard_unwrap(address, all + 1);
    const struct host_rule *rule = NULL;

    for (size_t i = 0; i < count && !rule; i++)
        rule = network_find_denial(authorizer->network, &(struct target){"", all[i], port});
    return rule;
}

static bool passes_guard(const struct authorizer *authorizer, const struct address *address)
{
    return guard_passes(address, &authorizer->network->addresses, authorizer->is_own,
                        authorizer->context);
}

/* Checked here and not when it is dialled, since it may go to an upstream proxy instead. */
static bool is_allowed_as_public(const struct authorizer *authorizer, const struct target *target)
{
    return authorizer->network->allows_public && target_is_address(target) &&
           !find_denial(authorizer, &target->address, target->port) &&
           passes_guard(authorizer, &target->address);
}

bool authorize_target(struct authorizer *authorizer, struct target *target)
{
    if (target_is_address(target) && !network_allows(authorizer->network, target))
        restore_name(authorizer, target);
    if (network_allows(authorizer->network, target) || is_allowed_as_public(authorizer, target))
        return true;

    const struct host_rule *denial = network_find_denial(authorizer->network, target);
    struct target rule = *target;
    if (rule.port == 80 || rule.port == 443)
        rule.port = 0;
    if (denial)
        record_denied_by(authorizer, target, denial);
    else
        authorizer_deny(authorizer, target, "--allow-host %s",
                        shell_quote(target_format(&rule).text).text);
    return false;
}

size_t authorize_addresses(struct authorizer *authorizer, const struct target *target,
                           struct address *addresses, size_t count)
{
    /* A literal or localhost was allowed as such, wherever it leads. */
    bool is_guarded = !target_is_address(target) && !target_is_loopback(target);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (!find_denial(authorizer, &addresses[i], target->port) &&
            (!is_guarded || passes_guard(authorizer, &addresses[i])))
            addresses[kept++] = addresses[i];
    if (kept > 0 || count == 0)
        return kept;

    const struct host_rule *denial = find_denial(authorizer, &addresses[0], target->port);
    if (denial)
        record_denied_by(authorizer, target, denial);
    else
        authorizer_deny(authorizer, target, "--allow-address %s/%d",
                        address_format(&addresses[0]).text,
                        address_is_ipv4(&addresses[0]) ? 32 : 128);
    return 0;
}
