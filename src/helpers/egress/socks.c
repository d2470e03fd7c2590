#include "helpers/egress/parse.h"

#include <string.h>

#define NO_AUTHENTICATION 0
#define CONNECT 1
#define TYPE_IPV4 1
#define TYPE_NAME 3
#define TYPE_IPV6 4

enum parse socks_parse_greeting(struct span *bytes)
{
    uint32_t version = span_take_number(bytes, 1);
    struct span methods = span_take_counted(bytes, 1);

    if (bytes->overrun)
        return PARSE_INCOMPLETE;
    return version == SOCKS_VERSION && memchr(methods.data, NO_AUTHENTICATION, methods.size)
               ? PARSE_DONE
               : PARSE_BAD;
}

enum parse socks_parse_request(struct span *bytes, struct target *target)
{
    uint32_t version = span_take_number(bytes, 1);
    uint32_t command = span_take_number(bytes, 1);
    span_take(bytes, 1);
    uint32_t type = span_take_number(bytes, 1);

    if (!bytes->overrun && (version != SOCKS_VERSION || command != CONNECT ||
                            (type != TYPE_IPV4 && type != TYPE_NAME && type != TYPE_IPV6)))
        return PARSE_BAD;
    struct span host = type == TYPE_NAME ? span_take_counted(bytes, 1)
                                         : span_take(bytes, type == TYPE_IPV4 ? 4 : 16);
    *target = (struct target){.port = (uint16_t)span_take_number(bytes, 2)};
    if (bytes->overrun)
        return PARSE_INCOMPLETE;
    if (type == TYPE_IPV4)
        target->address = address_from_ipv4(host.data);
    else if (type == TYPE_IPV6)
        memcpy(target->address.bytes, host.data, host.size);
    else if (target_set_host(target, host) < 0)
        return PARSE_BAD;
    return target->port ? PARSE_DONE : PARSE_BAD;
}
