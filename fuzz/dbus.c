/* What is read from the bus stays inside the message. */
#include "fuzz.h"

#include "runtime/cgroup/dbus.h"

void fuzz(struct span input)
{
    struct span reason = {0};

    if (input.size < DBUS_PREAMBLE_SIZE)
        return;
    size_t size = dbus_message_size(fuzz_start(input, DBUS_PREAMBLE_SIZE));
    if (size == 0 || size > input.size)
        return;
    if (dbus_read_news(fuzz_start(input, size), "a.scope", &reason) == DBUS_FAILED && reason.size)
        REQUIRE(reason.data >= input.data && reason.data + reason.size <= input.data + size);
}
