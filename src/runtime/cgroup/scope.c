/* systemd's private socket speaks D-Bus with no bus in between, and sends every signal unasked. */
#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/cgroup/dbus.h"
#include "runtime/cgroup/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define PATIENCE_MS 10000
#define MAX_MESSAGE_SIZE (1 << 20)

struct link {
    int socket;
    double deadline;
};

static int receive(const struct link *link, char *data, size_t size)
{
    while (size > 0) {
        double left = link->deadline - clock_ms();
        errno = ETIMEDOUT;
        if (left <= 0 || fd_wait(link->socket, POLLIN, (int)left + 1) <= 0)
            return -1;
        errno = ECONNRESET;
        ssize_t done = read(link->socket, data, size);
        if (done <= 0)
            return -1;
        data += done;
        size -= (size_t)done;
    }
    return 0;
}

static int expect_line(const struct link *link, const char *start)
{
    char line[128] = "";

    for (size_t i = 0; i + 1 < sizeof(line); i++) {
        if (receive(link, &line[i], 1) < 0)
            return -1;
        errno = EACCES;
        if (line[i] == '\n')
            return text_starts_with(line, start) ? 0 : -1;
    }
    errno = EPROTO;
    return -1;
}

/* `data` has room for MAX_MESSAGE_SIZE. */
static int receive_message(const struct link *link, char *data, struct span *message)
{
    if (receive(link, data, DBUS_PREAMBLE_SIZE) < 0)
        return -1;
    size_t size = dbus_message_size((struct span){data, DBUS_PREAMBLE_SIZE});
    errno = EPROTO;
    if (size == 0 || size > MAX_MESSAGE_SIZE)
        return -1;
    *message = (struct span){data, size};
    return receive(link, data + DBUS_PREAMBLE_SIZE, size - DBUS_PREAMBLE_SIZE);
}

int scope_request(int manager, const char *unit, int patience_ms, struct error *err)
{
    /* With no identity named, the manager takes the one that the kernel reports for the socket. */
    static const char GREETING[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n";
    struct link link = {manager, clock_ms() + patience_ms};
    enum dbus_news news = DBUS_OTHER;
    struct dbus_call call;
    struct span message;
    struct span reason;

    dbus_call_start_scope(&call, unit);
    if (send(manager, GREETING, sizeof(GREETING) - 1, MSG_NOSIGNAL) != sizeof(GREETING) - 1 ||
        expect_line(&link, "DATA") < 0 || expect_line(&link, "OK ") < 0 ||
        send(manager, call.data, call.size, MSG_NOSIGNAL) != (ssize_t)call.size)
        return refuse_errno(err, "systemd did not take the request");
    OWNED_MEMORY char *data = malloc(MAX_MESSAGE_SIZE);
    while (news == DBUS_OTHER) {
        if (!data || receive_message(&link, data, &message) < 0)
            return refuse_errno(err, "systemd did not answer");
        news = dbus_read_news(message, unit, &reason);
    }
    if (news == DBUS_MALFORMED)
        return refuse(err, "systemd's answer is malformed");
    if (news == DBUS_FAILED)
        return refuse(err, "systemd gave no scope: %.*s", (int)reason.size, reason.data);
    return 0;
}

int scope_enter(struct error *err)
{
    const char *runtime = geteuid() == 0 ? "/run" : getenv("XDG_RUNTIME_DIR");
    struct timeval patience = {PATIENCE_MS / 1000};
    struct sockaddr_un address = {AF_UNIX};
    struct directory_name name;

    if (directory_name_make(&name) < 0)
        return refuse_errno(err, "cannot name a scope");
    text_format(address.sun_path, sizeof(address.sun_path), "%s/systemd/private",
                runtime && runtime[0] == '/' ? runtime : FORMAT(32, "/run/user/%u", geteuid()));
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* The send timeout is also how long connect waits for room in a full backlog. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return refuse_errno(err, "cannot reach systemd at %s", address.sun_path);
    return scope_request(fd, FORMAT(64, "%s" SCOPE_SUFFIX, name.text), PATIENCE_MS, err);
}
