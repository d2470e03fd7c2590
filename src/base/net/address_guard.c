#include "base/net/address_guard.h"

#include <string.h>

/* clang-format off */
#define RANGE4(a, b, c, d, bits) {IPV4(a, b, c, d), 96 + (bits)}

static const struct address_range INWARD_IPV4[] = {
    RANGE4(0, 0, 0, 0, 8),        /* this host */
    RANGE4(10, 0, 0, 0, 8),
    RANGE4(100, 64, 0, 0, 10),    /* carriers' NAT, mesh VPNs, and Alibaba's metadata */
    RANGE4(127, 0, 0, 0, 8),
    RANGE4(168, 63, 129, 16, 32), /* Azure's host agent */
    RANGE4(169, 254, 0, 0, 16),   /* link-local, and most clouds' metadata */
    RANGE4(172, 16, 0, 0, 12),
    RANGE4(192, 0, 0, 0, 24),     /* protocol assignments, and Oracle's metadata */
    RANGE4(192, 0, 2, 0, 24),     /* documentation, which some networks use as private */
    RANGE4(192, 168, 0, 0, 16),
    RANGE4(198, 18, 0, 0, 15),    /* benchmarking */
    RANGE4(198, 51, 100, 0, 24),  /* documentation */
    RANGE4(203, 0, 113, 0, 24),   /* documentation */
    RANGE4(224, 0, 0, 0, 3),      /* multicast, reserved and broadcast */
};

static const struct address_range DOCUMENTATION_IPV6[] = {
    {{{0x20, 0x01, 0x0d, 0xb8}}, 32},
    {{{0x3f, 0xff}}, 20},
};

static const struct address_range GLOBAL_IPV6 = {{{0x20}}, 3};
static const struct address_range COMPATIBLE = {{{0}}, 96};
static const struct address_range TRANSLATED = {{{[8] = 0xff, 0xff}}, 96};
static const struct address_range NAT64 = {{{0, 0x64, 0xff, 0x9b}}, 96};
static const struct address_range SIX_TO_FOUR = {{{0x20, 0x02}}, 16};
static const struct address_range TEREDO = {{{0x20, 0x01}}, 32};
/* clang-format on */

static bool in_any(const struct address *address, const struct address_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (address_in_range(address, &ranges[i]))
            return true;
    return false;
}

static bool is_public(const struct address *address)
{
    if (address_is_ipv4(address))
        return !in_any(address, INWARD_IPV4, COUNT_OF(INWARD_IPV4));
    if (in_any(address, DOCUMENTATION_IPV6, COUNT_OF(DOCUMENTATION_IPV6)))
        return false;
    return address_in_range(address, &GLOBAL_IPV6) || address_in_range(address, &NAT64);
}

size_t guard_unwrap(const struct address *address, struct address inner[2])
{
    const uint8_t *bytes = address->bytes;
    bool is_isatap = (bytes[8] & ~0x03) == 0 && memcmp(bytes + 9, "\0\x5e\xfe", 3) == 0;
    size_t count = 0;

    if (address_in_range(address, &TEREDO)) {
        uint8_t client[4];
        for (size_t i = 0; i < sizeof(client); i++)
            client[i] = (uint8_t)~bytes[12 + i];
        inner[0] = address_from_ipv4(bytes + 4);
        inner[1] = address_from_ipv4(client);
        return 2;
    }
    if (address_in_range(address, &SIX_TO_FOUR))
        inner[count++] = address_from_ipv4(bytes + 2);
    if (is_isatap || address_in_range(address, &NAT64) || address_in_range(address, &COMPATIBLE) ||
        address_in_range(address, &TRANSLATED))
        inner[count++] = address_from_ipv4(bytes + 12);
    return count;
}

bool guard_passes(const struct address *address, const struct address_ranges *allowed,
                  own_address_test *is_own, void *context)
{
    struct address all[3] = {*address};
    size_t count = 1 + guard_unwrap(address, all + 1);

    if (in_any(address, allowed->items, allowed->count))
        return true;
    for (size_t i = 0; i < count; i++)
        if (!in_any(&all[i], allowed->items, allowed->count) &&
            (!is_public(&all[i]) || is_own(&all[i], context)))
            return false;
    return true;
}
