#include "helpers/egress/parse.h"

#include <sys/param.h>

#define FIRST_RECORD_TYPE 0x14
#define LAST_RECORD_TYPE 0x18
#define MAX_RECORD 18432
#define CLIENT_HELLO 1
#define SERVER_NAME 0
#define HOST_NAME 0

/* Exactly one name: of two, a server might choose the one that we did not check. */
static bool parse_server_name(struct span extension, struct target *name)
{
    struct span list = span_take_counted(&extension, 2);
    uint32_t type = span_take_number(&list, 1);
    struct span host = span_take_counted(&list, 2);

    return !list.overrun && list.size == 0 && extension.size == 0 && type == HOST_NAME &&
           target_set_host(name, host) == 0;
}

static enum parse parse_hello(struct span hello, struct target *name, bool *has_name)
{
    span_take(&hello, 2 + 32);    /* version and random */
    span_take_counted(&hello, 1); /* session */
    span_take_counted(&hello, 2); /* cipher suites */
    span_take_counted(&hello, 1); /* compression */
    struct span extensions = hello.size > 0 ? span_take_counted(&hello, 2) : hello;
    if (hello.overrun || hello.size > 0)
        return PARSE_BAD;

    while (extensions.size > 0) {
        uint32_t type = span_take_number(&extensions, 2);
        struct span extension = span_take_counted(&extensions, 2);
        if (extensions.overrun)
            return PARSE_BAD;
        if (type != SERVER_NAME)
            continue;
        if (*has_name || !parse_server_name(extension, name))
            return PARSE_BAD;
        *has_name = true;
    }
    return PARSE_DONE;
}

enum parse tls_parse_hello(struct span bytes, struct target *name, bool *has_name)
{
    SCOPED(buffer_clear) struct buffer handshake = {0};

    *has_name = false;
    for (;;) {
        uint32_t type = span_take_number(&bytes, 1);
        uint32_t version = span_take_number(&bytes, 2);
        struct span fragment = span_take_counted(&bytes, 2);
        if (bytes.overrun)
            return PARSE_INCOMPLETE;
        if (type != TLS_HANDSHAKE_RECORD || version >> 8 != TLS_MAJOR_VERSION ||
            fragment.size == 0 || buffer_add(&handshake, fragment) < 0)
            return PARSE_BAD;

        struct span message = buffer_span(&handshake);
        if (span_take_number(&message, 1) != CLIENT_HELLO)
            return PARSE_BAD;
        struct span hello = span_take_counted(&message, 3);
        if (!message.overrun)
            return parse_hello(hello, name, has_name);
    }
}

/* Whether what there is of a hello reaches a server name, without regard to any other rule. */
static bool reaches_name(struct span hello)
{
    span_take(&hello, 2 + 32);
    span_take_counted(&hello, 1);
    span_take_counted(&hello, 2);
    span_take_counted(&hello, 1);
    span_take(&hello, 2);
    while (!hello.overrun) {
        uint32_t type = span_take_number(&hello, 2);
        uint32_t size = span_take_number(&hello, 2);
        if (!hello.overrun && type == SERVER_NAME && size > 0)
            return true;
        span_take(&hello, size);
    }
    return false;
}

static enum parse recognise_hello(struct span messages)
{
    uint32_t header;

    /* A HelloRequest is four zeroes, and may be ignored. */
    do
        header = span_take_number(&messages, 4);
    while (header == 0 && !messages.overrun);
    if (messages.overrun)
        return PARSE_INCOMPLETE;
    if (header >> 24 != CLIENT_HELLO)
        return PARSE_BAD;
    size_t size = header & 0xffffff;
    struct span hello = span_take(&messages, MIN(size, messages.size));
    if ((hello.size > 0 && hello.data[0] == TLS_MAJOR_VERSION) || reaches_name(hello))
        return PARSE_DONE;
    return hello.size < size ? PARSE_INCOMPLETE : PARSE_BAD;
}

/*
 * Servers variously skip alerts and empty records, ignore the versions, and act on a part of a
 * record. A message of another protocol, such as one that starts with its length, may look like a
 * record, but not for long.
 */
enum parse tls_recognise(struct span bytes)
{
    SCOPED(buffer_clear) struct buffer messages = {0};
    bool is_broken = false;

    while (bytes.size > 0 && !is_broken) {
        uint32_t type = span_take_number(&bytes, 1);
        span_take(&bytes, 2);
        uint32_t size = span_take_number(&bytes, 2);
        is_broken = type < FIRST_RECORD_TYPE || type > LAST_RECORD_TYPE ||
                    (type != TLS_HANDSHAKE_RECORD && size > MAX_RECORD);
        if (bytes.overrun)
            break;
        struct span fragment = span_take(&bytes, MIN(size, bytes.size));
        if (type == TLS_HANDSHAKE_RECORD && buffer_add(&messages, fragment) < 0)
            return PARSE_DONE;
    }
    enum parse outcome = recognise_hello(buffer_span(&messages));
    return outcome == PARSE_INCOMPLETE && is_broken ? PARSE_BAD : outcome;
}
