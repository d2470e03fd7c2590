#include "runtime/timed_io.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void do_nothing(int number)
{
    (void)number;
}

int timed_io_prepare(void)
{
    sigset_t alarm;

    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL) < 0)
        return -1;
    return sigprocmask(SIG_UNBLOCK, &alarm, NULL);
}

/* It repeats, since the first tick may come before the call has begun. */
static int start_timer(void)
{
    const struct timeval tick = {.tv_usec = 20000};

    return setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
}

static ssize_t stop_timer(ssize_t outcome)
{
    int cause = errno;

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    errno = cause;
    return outcome;
}

ssize_t timed_read(int fd, char *data, size_t size)
{
    return start_timer() < 0 ? -1 : stop_timer(read(fd, data, size));
}

ssize_t timed_write(int fd, const char *data, size_t size)
{
    return start_timer() < 0 ? -1 : stop_timer(write(fd, data, size));
}
