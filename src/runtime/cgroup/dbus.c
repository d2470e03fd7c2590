#include "runtime/cgroup/dbus.h"

#include <stdlib.h>
#include <string.h>

enum message_type {
    TYPE_CALL = 1,
    TYPE_ERROR = 3,
    TYPE_SIGNAL = 4
};

enum header_field {
    FIELD_PATH = 1,
    FIELD_INTERFACE = 2,
    FIELD_MEMBER = 3,
    FIELD_DESTINATION = 6,
    FIELD_SIGNATURE = 8
};

#define PROTOCOL_VERSION 1

/* systemd answers in its machine's byte order, and pinfold runs on little-endian ones only. */
struct preamble {
    uint8_t byte_order, type, flags, version;
    uint32_t body_size, serial, fields_size;
};

_Static_assert(sizeof(struct preamble) == DBUS_PREAMBLE_SIZE, "it is copied to and from the wire");

static size_t padding(size_t offset, size_t alignment)
{
    return (alignment - offset % alignment) % alignment;
}

static void put(struct dbus_call *call, const void *data, size_t size)
{
    if (size > sizeof(call->data) - call->size)
        abort();
    memcpy(call->data + call->size, data, size);
    call->size += size;
}

static void put_padding(struct dbus_call *call, size_t alignment)
{
    put(call, &(uint64_t){0}, padding(call->size, alignment));
}

static void put_number(struct dbus_call *call, size_t value)
{
    put_padding(call, 4);
    put(call, &(uint32_t){(uint32_t)value}, 4);
}

static void put_string(struct dbus_call *call, const char *text)
{
    put_number(call, strlen(text));
    put(call, text, strlen(text) + 1);
}

static void put_signature(struct dbus_call *call, const char *types)
{
    put(call, &(uint8_t){(uint8_t)strlen(types)}, 1);
    put(call, types, strlen(types) + 1);
}

static void put_field(struct dbus_call *call, enum header_field field, const char *type,
                      const char *value)
{
    put_padding(call, 8);
    put(call, &(uint8_t){(uint8_t)field}, 1);
    put_signature(call, type);
    (type[0] == 'g' ? put_signature : put_string)(call, value);
}

static void begin_property(struct dbus_call *call, const char *name, const char *type)
{
    put_padding(call, 8);
    put_string(call, name);
    put_signature(call, type);
}

/* An array of structures. Its length leaves out the padding before the first. */
static void put_properties(struct dbus_call *call)
{
    put_number(call, 0);
    char *length = call->data + call->size - 4;
    put_padding(call, 8);
    size_t start = call->size;
    /* Process 0 is the sender, by whatever number systemd's PID namespace knows it. */
    begin_property(call, "PIDs", "au");
    put_number(call, sizeof(uint32_t));
    put_number(call, 0);
    begin_property(call, "Delegate", "b");
    put_number(call, true);
    begin_property(call, "CollectMode", "s");
    put_string(call, "inactive-or-failed");
    memcpy(length, &(uint32_t){(uint32_t)(call->size - start)}, 4);
}

void dbus_call_start_scope(struct dbus_call *call, const char *unit)
{
    struct preamble preamble = {'l', TYPE_CALL, .version = PROTOCOL_VERSION, .serial = 1};

    call->size = sizeof(preamble);
    put_field(call, FIELD_PATH, "o", "/org/freedesktop/systemd1");
    put_field(call, FIELD_INTERFACE, "s", "org.freedesktop.systemd1.Manager");
    put_field(call, FIELD_MEMBER, "s", "StartTransientUnit");
    put_field(call, FIELD_DESTINATION, "s", "org.freedesktop.systemd1");
    put_field(call, FIELD_SIGNATURE, "g", "ssa(sv)a(sa(sv))");
    preamble.fields_size = (uint32_t)(call->size - sizeof(preamble));
    put_padding(call, 8);

    size_t body = call->size;
    put_string(call, unit);
    put_string(call, "fail"); /* if a conflicting job is queued */
    put_properties(call);
    put_number(call, 0); /* no auxiliary units */
    put_padding(call, 8);
    preamble.body_size = (uint32_t)(call->size - body);
    memcpy(call->data, &preamble, sizeof(preamble));
}

struct reader {
    struct span rest;
    size_t whole; /* the size that `rest` had at a multiple of 8 bytes into the message */
};

static void take_padding(struct reader *reader, size_t alignment)
{
    span_take(&reader->rest, padding(reader->whole - reader->rest.size, alignment));
}

static uint32_t take_number(struct reader *reader)
{
    take_padding(reader, 4);
    return __builtin_bswap32(span_take_number(&reader->rest, 4));
}

static struct span take_text(struct reader *reader, bool is_signature)
{
    size_t size = is_signature ? span_take_number(&reader->rest, 1) : take_number(reader);
    struct span text = span_take(&reader->rest, size);

    span_take(&reader->rest, 1);
    return text;
}

static bool take_preamble(struct span *message, struct preamble *preamble)
{
    struct span bytes = span_take(message, sizeof(*preamble));

    memcpy(preamble, bytes.data, bytes.size);
    return !bytes.overrun && preamble->byte_order == 'l' && preamble->version == PROTOCOL_VERSION;
}

size_t dbus_message_size(struct span preamble)
{
    struct preamble sizes;

    if (!take_preamble(&preamble, &sizes))
        return 0;
    return sizeof(sizes) + sizes.fields_size + padding(sizes.fields_size, 8) + sizes.body_size;
}

/* Every field that the protocol defines is a string, a path, a signature or a number. */
static struct span find_member(struct span fields)
{
    struct reader reader = {fields, fields.size};

    while (reader.rest.size > 0) {
        uint32_t field = span_take_number(&reader.rest, 1);
        struct span type = take_text(&reader, true);
        if (field == FIELD_MEMBER)
            return take_text(&reader, false);
        if (span_equals_nocase(type, "u"))
            take_number(&reader);
        else
            take_text(&reader, span_equals_nocase(type, "g"));
        take_padding(&reader, 8);
    }
    return span_of("");
}

/* The call's own reply says only that a job is queued. An error can only be about our one call. */
enum dbus_news dbus_read_news(struct span message, const char *unit, struct span *reason)
{
    struct reader reader = {message, message.size};
    struct preamble preamble;

    if (dbus_message_size(message) != message.size || !take_preamble(&reader.rest, &preamble))
        return DBUS_MALFORMED;
    struct span member = find_member(span_take(&reader.rest, preamble.fields_size));
    take_padding(&reader, 8);
    if (preamble.type == TYPE_ERROR) {
        *reason = take_text(&reader, false);
        return DBUS_FAILED;
    }
    if (preamble.type != TYPE_SIGNAL || !span_equals_nocase(member, "JobRemoved"))
        return DBUS_OTHER;
    take_number(&reader);      /* the job's number */
    take_text(&reader, false); /* its path */
    bool is_ours = span_equals_nocase(take_text(&reader, false), unit);
    *reason = take_text(&reader, false);
    if (reader.rest.overrun)
        return DBUS_MALFORMED;
    if (!is_ours)
        return DBUS_OTHER;
    return span_equals_nocase(*reason, "done") ? DBUS_STARTED : DBUS_FAILED;
}
