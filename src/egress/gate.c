#include "egress/gate.h"

#include "base/text.h"

#include <string.h>

/* The last byte runs from 1 to 128, since some programs distrust .0 and .255. */
static struct address stand_in_at(size_t index)
{
    return (struct address)IPV4(198, 18, (uint8_t)(index / 128), (uint8_t)(index % 128 + 1));
}

int gate_stand_in(struct gate *gate, const char *name, struct address *address)
{
    size_t index = 0;

    while (index < gate->names.count && strcmp(gate->names.items[index], name) != 0)
        index++;
    if (index == gate->names.count &&
        (index == GATE_MAX_NAMES ||
         strings_add(&gate->names, &gate->arena, arena_copy(&gate->arena, name)) < 0))
        return -1;
    *address = stand_in_at(index);
    return 0;
}

static void restore_name(const struct gate *gate, struct target *target)
{
    const uint8_t *bytes = target->address.bytes;
    size_t index = (size_t)bytes[14] * 128 + (uint8_t)(bytes[15] - 1);
    struct address stand_in = stand_in_at(index);

    if (index < gate->names.count && address_equal(&target->address, &stand_in)) {
        target->address = (struct address){0};
        text_append(target->name, sizeof(target->name), "%s", gate->names.items[index]);
    }
}

void gate_record(struct gate *gate, const struct target *target, const char *format, ...)
{
    va_list args;

    gate->last = (struct denial){0};
    text_append(gate->last.target, sizeof(gate->last.target), "%s", target_format(target).text);
    va_start(args, format);
    text_append_list(gate->last.hint, sizeof(gate->last.hint), format, args);
    va_end(args);
    ledger_record(gate->ledger, &gate->last);
}

static void record_denied_by(struct gate *gate, const struct target *target,
                             const struct host_rule *rule)
{
    gate_record(gate, target, "drop --deny-host %s", shell_quote(host_rule_format(rule).text).text);
}

bool gate_admits(struct gate *gate, struct target *target)
{
    if (target_is_address(target) && !network_allows(gate->network, target))
        restore_name(gate, target);
    if (network_allows(gate->network, target))
        return true;

    const struct host_rule *denial = network_find_denial(gate->network, target);
    struct target rule = *target;
    if (rule.port == 80 || rule.port == 443)
        rule.port = 0;
    if (denial)
        record_denied_by(gate, target, denial);
    else
        gate_record(gate, target, "--allow-host %s", shell_quote(target_format(&rule).text).text);
    return false;
}

static const struct host_rule *find_denial(const struct gate *gate, const struct address *address,
                                           uint16_t port)
{
    struct address all[3] = {*address};
    size_t count = 1 + guard_unwrap(address, all + 1);
    const struct host_rule *rule = NULL;

    for (size_t i = 0; i < count && !rule; i++)
        rule = network_find_denial(gate->network, &(struct target){"", all[i], port});
    return rule;
}

size_t gate_filter(struct gate *gate, const struct target *target, struct address *addresses,
                   size_t count)
{
    /* A literal or localhost was allowed as such, wherever it leads. */
    bool is_guarded = !target_is_address(target) && !target_is_loopback(target);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++)
        if (!find_denial(gate, &addresses[i], target->port) &&
            (!is_guarded ||
             guard_passes(&addresses[i], &gate->network->addresses, gate->is_own, gate->context)))
            addresses[kept++] = addresses[i];
    if (kept > 0 || count == 0)
        return kept;

    const struct host_rule *denial = find_denial(gate, &addresses[0], target->port);
    if (denial)
        record_denied_by(gate, target, denial);
    else
        gate_record(gate, target, "--allow-address %s/%d", address_format(&addresses[0]).text,
                    address_is_ipv4(&addresses[0]) ? 32 : 128);
    return 0;
}

void gate_release(struct gate *gate)
{
    arena_release(&gate->arena);
}
