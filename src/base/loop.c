#include "base/loop.h"

#include "base/units.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

/* poll's own clock stands still while the machine sleeps, and a deadline does not. */
#define LONGEST_WAIT_MS 1000

void loop_begin(struct loop *loop)
{
    loop->count = 0;
    loop->wake_at = NEVER;
}

/* poll refuses more slots than the limit on descriptors, so an empty one is left out. */
void loop_watch(struct loop *loop, int fd, short events, short *ready)
{
    *ready = 0;
    if (fd < 0)
        return;
    if (loop->count == LOOP_MAX_WATCHES)
        abort();
    loop->watches[loop->count] = (struct pollfd){fd, events, 0};
    loop->ready[loop->count++] = ready;
}

void loop_wake_at(struct loop *loop, double time)
{
    loop->wake_at = MIN(loop->wake_at, time);
}

int loop_wait(struct loop *loop)
{
    int timeout = -1;

    if (loop->wake_at != NEVER) {
        double left = loop->wake_at - clock_ms();
        timeout = left <= 0 ? 0 : (int)MIN(left + 1, LONGEST_WAIT_MS);
    }
    if (poll(loop->watches, loop->count, timeout) < 0)
        return errno == EINTR ? 0 : -1;
    for (size_t i = 0; i < loop->count; i++)
        *loop->ready[i] = loop->watches[i].revents;
    return 0;
}

int fd_wait(int fd, short events, int timeout_ms)
{
    struct pollfd watch = {fd, events, 0};

    return TEMP_FAILURE_RETRY(poll(&watch, 1, timeout_ms)) < 0 ? -1 : watch.revents;
}
