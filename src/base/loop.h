/*
 * The event loop. Each turn, its owner says what to wait for, waits, and then looks at what is
 * ready. Nothing stays registered between turns, so closing a descriptor needs no other step.
 */
#pragma once

#include "base/macros.h"

#include <math.h>
#include <poll.h>
#include <stddef.h>

/* As a time on clock_ms. */
#define NEVER HUGE_VAL

#define LOOP_MAX_WATCHES 1536

struct loop {
    size_t count;
    double wake_at;
    struct pollfd watches[LOOP_MAX_WATCHES];
    short *ready[LOOP_MAX_WATCHES];
};

/* Starts a turn. */
void loop_begin(struct loop *loop);

/* `*ready` becomes 0 now, and poll's answer in loop_wait. A negative `fd` is never ready. */
void loop_watch(struct loop *loop, int fd, short events, short *ready);

/* Of several times, the earliest counts. The wait may end sooner. */
void loop_wake_at(struct loop *loop, double time);

/* Sets errno if it fails. A signal only ends the wait. */
int loop_wait(struct loop *loop) MUST_CHECK;

/* For one descriptor: poll's answer, 0 after the timeout, or -1. A timeout of -1 is none. */
int fd_wait(int fd, short events, int timeout_ms);
