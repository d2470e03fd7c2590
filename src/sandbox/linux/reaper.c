#include "sandbox/linux/reaper.h"

#include "sandbox/channel.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_BATCH 64

static int watch_children(struct keeper *keeper, struct error *err)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 ||
        (keeper->children = signalfd(-1, &set, SFD_CLOEXEC)) < 0)
        return fail_setup(err, "cannot watch for children");
    return 0;
}

static struct timespec to_timespec(uint64_t milliseconds)
{
    /* Never zero, which would switch the timer off. */
    return (struct timespec){(time_t)(milliseconds / 1000),
                             (long)(milliseconds % 1000) * 1000000 + 1};
}

static int set_deadline(struct keeper *keeper, const struct limits *limits, struct error *err)
{
    struct itimerspec times = {to_timespec(limits->grace_ms + 1), to_timespec(limits->timeout_ms)};

    if (limits->timeout_ms &&
        ((keeper->deadline = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC)) < 0 ||
         timerfd_settime(keeper->deadline, 0, &times, NULL) < 0))
        return fail_setup(err, "cannot set the deadline");
    return 0;
}

int keeper_prepare(struct keeper *keeper, const struct limits *limits, struct error *err)
{
    keeper->deadline = -1;
    return watch_children(keeper, err) < 0 ? -1 : set_deadline(keeper, limits, err);
}

/* A unix socket counts as writable only while most of its buffer is free. */
static bool has_room(int channel)
{
    return poll(&(struct pollfd){channel, POLLOUT, 0}, 1, 0) > 0;
}

/* A supervisor that is slow to listen may miss a stop, but not the exit. Fails if it has gone. */
static int report(struct keeper *keeper, int status)
{
    if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) {
        keeper->command = 0;
        return channel_send(keeper->channel, MESSAGE_EXITED, status);
    }
    if (!keeper->reports_stops || !has_room(keeper->channel))
        return 0;
    return channel_send(keeper->channel, MESSAGE_STOPPED,
                        WIFSTOPPED(status) ? WSTOPSIG(status) : 0);
}

/* Reaping, unlike exiting, adds up their resource use. */
bool keeper_reap(struct keeper *keeper, int flags)
{
    struct rusage usage;
    int status;
    pid_t pid;

    for (int count = 1; (pid = wait4(-1, &status, flags | __WALL, &usage)) > 0; count++) {
        if (WIFEXITED(status) || WIFSIGNALED(status))
            consumption_add(&keeper->usage, &usage);
        if (pid == keeper->command && report(keeper, status) < 0)
            keeper->is_abandoned = true;
        /* Children can die faster than they are reaped. The signal brings us back for the rest. */
        if ((flags & WNOHANG) && count == REAP_BATCH)
            return kill(getpid(), SIGCHLD) == 0;
    }
    return pid == 0;
}

static void terminate(struct keeper *keeper)
{
    if (keeper->terminating)
        return;
    keeper->terminating = true;
    keeper->signal_tree(keeper, SIGTERM);
    keeper->signal_tree(keeper, SIGCONT);
}

/* These two return whether the tree may live on. */
static bool obey(struct keeper *keeper)
{
    struct message message;
    int received = channel_receive(keeper->channel, &message);

    if (received <= 0)
        return received == 0;
    if (message.type == MESSAGE_TERMINATE)
        terminate(keeper);
    else if (message.type == MESSAGE_SUSPEND || message.type == MESSAGE_RESUME)
        keeper->signal_tree(keeper, message.type == MESSAGE_SUSPEND ? SIGSTOP : SIGCONT);
    else
        return false;
    return true;
}

static bool meet_deadline(struct keeper *keeper)
{
    uint64_t expiries;

    if (keeper->timed_out || read(keeper->deadline, &expiries, sizeof(expiries)) < 0)
        return false;
    keeper->timed_out = true;
    if (channel_send(keeper->channel, MESSAGE_TIMED_OUT, 0) < 0)
        return false;
    terminate(keeper);
    return true;
}

/* The run is over when the command is; but once told to terminate, all get their time to do so. */
void keeper_watch(struct keeper *keeper)
{
    struct signalfd_siginfo ignored;

    while (keeper_reap(keeper, WNOHANG | WUNTRACED | WCONTINUED) && !keeper->is_abandoned &&
           (keeper->command || keeper->terminating)) {
        struct pollfd events[] = {
            {keeper->channel, POLLIN, 0},
            {keeper->children, POLLIN, 0},
            {keeper->deadline, POLLIN, 0},
            {keeper->served, POLLIN, 0},
        };
        if (poll(events, COUNT_OF(events), -1) < 0)
            return;
        if (events[0].revents && !obey(keeper))
            return;
        if (events[1].revents && read(keeper->children, &ignored, sizeof(ignored)) < 0)
            return;
        if (events[2].revents && !meet_deadline(keeper))
            return;
        if (events[3].revents && !keeper->serve(keeper, events[3].revents))
            fd_close(&keeper->served);
    }
}
