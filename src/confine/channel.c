#include "confine/channel.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <unistd.h>

#define SHORT_MESSAGE offsetof(struct message, error)

int channel_send(int channel, enum message_type type, int value)
{
    struct message message;

    message.type = type;
    message.value = value;
    return send(channel, &message, SHORT_MESSAGE, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

void channel_fail(int channel, const struct error *err)
{
    struct message message = {MESSAGE_FAILED, 0, *err};

    send(channel, &message, sizeof(message), MSG_NOSIGNAL);
    _exit(125);
}

static bool is_well_formed(struct message *message, size_t size)
{
    struct error *err = &message->error;

    if (size < SHORT_MESSAGE || message->type != MESSAGE_FAILED)
        return size == SHORT_MESSAGE;
    err->message[sizeof(err->message) - 1] = '\0';
    err->hint[sizeof(err->hint) - 1] = '\0';
    return size == sizeof(*message) && err->code > E_NONE && err->code < ERROR_CODE_COUNT;
}

int channel_receive(int channel, struct message *message)
{
    ssize_t size;

    /* A peer that exits with messages unread leaves ECONNRESET in front of those it sent. */
    do
        size = recv(channel, message, sizeof(*message), MSG_DONTWAIT);
    while (size < 0 && errno == ECONNRESET);
    if (size < 0)
        return errno == EAGAIN ? 0 : -1;
    return is_well_formed(message, (size_t)size) ? 1 : -1;
}
