/*
 * The process above the command, in either backend: it reaps, keeps the deadline, and obeys the
 * supervisor until the channel ends.
 */
#pragma once

#include "sandbox/channel.h"
#include "sandbox/namespace/backend.h"

struct keeper {
    int channel;
    /* Sends the signal to every process of the sandbox but the keeper. */
    void (*signal_tree)(struct keeper *keeper, int number);
    /* Called when `served` is ready. If it returns false, that is closed. */
    bool (*serve)(struct keeper *keeper, short events);
    int served;    /* or -1 */
    pid_t command; /* 0 once it has been reaped */
    bool reports_stops;

    int children; /* a signalfd for SIGCHLD */
    int deadline; /* a timerfd that fires at the timeout and again after the grace time, or -1 */
    bool terminating;
    bool timed_out;
    bool is_abandoned;
    struct consumption usage; /* of those that were reaped */
};

/* Once the command's process exists. */
int keeper_prepare(struct keeper *keeper, const struct limits *limits,
                   struct error *err) MUST_CHECK;

/* Returns when whatever is left of the tree is to be killed. */
void keeper_watch(struct keeper *keeper);

/* Reaps all that waitpid gives with these flags. Returns whether any child is left. */
bool keeper_reap(struct keeper *keeper, int flags);
