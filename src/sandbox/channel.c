#include "sandbox/channel.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <unistd.h>

#define SHORT_MESSAGE offsetof(struct message, error)

void consumption_add(struct consumption *sum, const struct rusage *usage)
{
    sum->cpu_us += (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
                   usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
    if (usage->ru_maxrss > sum->max_rss_kb)
        sum->max_rss_kb = usage->ru_maxrss;
}

static int send_short(int channel, enum message_type type, int value, struct consumption usage)
{
    struct message message;

    message.type = type;
    message.value = value;
    message.usage = usage;
    return send(channel, &message, SHORT_MESSAGE, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

int channel_send(int channel, enum message_type type, int value)
{
    return send_short(channel, type, value, (struct consumption){0});
}

int channel_send_empty(int channel, struct consumption usage)
{
    return send_short(channel, MESSAGE_EMPTY, 0, usage);
}

void channel_fail(int channel, const struct error *err)
{
    struct message message = {MESSAGE_FAILED, .error = *err};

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
