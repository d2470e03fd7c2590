/* The manager's private socket speaks D-Bus with no bus in between, and sends every signal unasked.
 */
#include "runtime/cgroup/scope.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/cgroup/dbus.h"
#include "runtime/cgroup/directory.h"

#include <errno.h>
#include <poll.h>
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

static int transmit(const struct link *link, const char *data, size_t size)
{
    return send(link->socket, data, size, MSG_NOSIGNAL) == (ssize_t)size ? 0 : -1;
}

static int receive_line(const struct link *link, char *line, size_t size)
{
    for (size_t i = 0; i + 1 < size; i++) {
        if (receive(link, &line[i], 1) < 0)
            return -1;
        line[i + 1] = '\0';
        if (line[i] == '\n')
            return 0;
    }
    errno = EPROTO;
    return -1;
}

/* With no identity named, the manager takes the one that the kernel reports for the socket. */
static int authenticate(const struct link *link)
{
    static const char GREETING[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n";
    static const char *const ANSWERS[] = {"DATA", "OK "};
    char line[128];

    if (transmit(link, GREETING, sizeof(GREETING) - 1) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(ANSWERS); i++) {
        if (receive_line(link, line, sizeof(line)) < 0)
            return -1;
        errno = EACCES;
        if (!text_starts_with(line, ANSWERS[i]))
            return -1;
    }
    return 0;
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

static int await_start(const struct link *link, const char *unit, struct error *err)
{
    OWNED_MEMORY char *data = malloc(MAX_MESSAGE_SIZE);
    enum dbus_news news = DBUS_OTHER;
    struct span message;
    struct span reason;

    while (news == DBUS_OTHER) {
        if (!data || receive_message(link, data, &message) < 0)
            return fail_errno(err, E_LIMIT_UNENFORCEABLE, "systemd did not answer");
        news = dbus_read_news(message, unit, &reason);
    }
    if (news == DBUS_MALFORMED)
        return fail(err, E_LIMIT_UNENFORCEABLE, "systemd's answer is malformed");
    if (news == DBUS_FAILED)
        return fail(err, E_LIMIT_UNENFORCEABLE, "systemd gave no scope: %.*s", (int)reason.size,
                    reason.data);
    return 0;
}

int scope_request(int manager, const char *unit, int patience_ms, struct error *err)
{
    struct link link = {manager, clock_ms() + patience_ms};
    struct dbus_call call;

    dbus_call_start_scope(&call, unit);
    if (authenticate(&link) < 0 || transmit(&link, call.data, call.size) < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "systemd did not take the request");
    return await_start(&link, unit, err);
}

static struct sockaddr_un manager_address(void)
{
    struct sockaddr_un address = {AF_UNIX};
    const char *runtime = geteuid() == 0 ? "/run" : getenv("XDG_RUNTIME_DIR");

    if (runtime && runtime[0] == '/')
        text_append(address.sun_path, sizeof(address.sun_path), "%s", runtime);
    else
        text_append(address.sun_path, sizeof(address.sun_path), "/run/user/%u", geteuid());
    text_append(address.sun_path, sizeof(address.sun_path), "/systemd/private");
    return address;
}

/* The send timeout is also how long connect waits for room in a full backlog. */
static int connect_to_manager(struct error *err)
{
    struct sockaddr_un address = manager_address();
    struct timeval patience = {PATIENCE_MS / 1000};
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot reach systemd at %s",
                          address.sun_path);
    return fd_take(&fd);
}

int scope_enter(struct error *err)
{
    struct directory_name name;
    char unit[sizeof(name.text) + sizeof(SCOPE_SUFFIX)] = "";

    if (directory_name_make(&name) < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot name a scope");
    text_append(unit, sizeof(unit), "%s" SCOPE_SUFFIX, name.text);
    OWNED_FD int manager = connect_to_manager(err);
    return manager < 0 ? -1 : scope_request(manager, unit, PATIENCE_MS, err);
}
