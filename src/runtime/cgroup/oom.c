#include "runtime/cgroup/oom.h"

#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int subscribe_v1(int cgroup)
{
    OWNED_FD int control = openat(cgroup, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    OWNED_FD int events = control < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    char request[32] = "";

    text_append(request, sizeof(request), "%d %d", events, control);
    if (events < 0 || write_text(cgroup, "cgroup.event_control", request) < 0)
        return -1;
    return fd_take(&events);
}

static uint64_t take_count(int events)
{
    eventfd_t count;

    return eventfd_read(events, &count) < 0 ? 0 : count;
}

int oom_watch_start(struct oom_watch *watch, int cgroup, int parent, bool is_v2, struct error *err)
{
    if (is_v2)
        watch->own = openat(cgroup, "memory.events", O_RDONLY | O_CLOEXEC);
    else if ((watch->above = subscribe_v1(parent)) >= 0)
        watch->own = subscribe_v1(cgroup);
    if (watch->own < 0)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot watch the cgroup's memory");
    if (!is_v2) {
        /* The two counts must start together. */
        take_count(watch->own);
        take_count(watch->above);
    }
    return 0;
}

struct pollfd oom_watch_want(const struct oom_watch *watch)
{
    return (struct pollfd){watch->own, watch->above < 0 ? POLLPRI : POLLIN, 0};
}

static bool has_fired_v2(int events)
{
    char text[512] = "";
    const char *line = pread(events, text, sizeof(text) - 1, 0) < 0 ? NULL : strstr(text, "\noom ");

    return line && strtoull(line + strlen("\noom "), NULL, 10) > 0;
}

/* v1 tells a whole subtree from the top down, so read in this order the parent is never behind. */
static bool has_fired_v1(struct oom_watch *watch)
{
    watch->own_count += take_count(watch->own);
    watch->above_count += take_count(watch->above);
    return watch->own_count > watch->above_count;
}

bool oom_watch_has_fired(struct oom_watch *watch)
{
    if (watch->own < 0)
        return false;
    return watch->above < 0 ? has_fired_v2(watch->own) : has_fired_v1(watch);
}

void oom_watch_stop(struct oom_watch *watch)
{
    fd_close(&watch->own);
    fd_close(&watch->above);
}
