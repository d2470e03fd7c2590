/* Just enough of D-Bus's wire format to ask systemd for a scope and to read the answer. No I/O. */
#pragma once

#include "base/buffer.h"

#define DBUS_PREAMBLE_SIZE 16

struct dbus_call {
    char data[512];
    size_t size;
};

/* StartTransientUnit, for a delegated scope that holds the sender. `unit` is under 64 bytes. */
void dbus_call_start_scope(struct dbus_call *call, const char *unit);

/* The size of a whole message, from its first DBUS_PREAMBLE_SIZE bytes; 0 if they are malformed. */
size_t dbus_message_size(struct span preamble);

enum dbus_news {
    DBUS_OTHER,
    DBUS_STARTED,
    DBUS_FAILED,
    DBUS_MALFORMED
};

/* What a whole message says about `unit`. For DBUS_FAILED, `reason` points into the message. */
enum dbus_news dbus_read_news(struct span message, const char *unit, struct span *reason);
