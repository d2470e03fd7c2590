#include "helpers/egress/socks.h"

#include <string.h>

#define NO_AUTHENTICATION 0
#define NO_ACCEPTABLE_METHOD '\xff'
#define CONNECT 1

enum address_type {
    TYPE_IPV4 = 1,
    TYPE_NAME = 3,
    TYPE_IPV6 = 4,
};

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

int socks_add_choice(struct buffer *out, bool accepts)
{
    const char choice[] = {SOCKS_VERSION, accepts ? NO_AUTHENTICATION : NO_ACCEPTABLE_METHOD};

    return buffer_add(out, (struct span){choice, sizeof(choice), false});
}

int socks_add_reply(struct buffer *out, enum socks_reply reply)
{
    const char message[10] = {SOCKS_VERSION, (char)reply, 0, TYPE_IPV4};

    return buffer_add(out, (struct span){message, sizeof(message), false});
}
