/* The state of one run. Private to src/runtime. */
#pragma once

#include "runtime/egress.h"
#include "runtime/result.h"
#include "runtime/sandbox.h"
#include "runtime/terminal.h"
#include "runtime/trace.h"
#include "sandbox/backend.h"

#include <math.h>

#define NEVER HUGE_VAL

struct run {
    const struct launch *launch;
    const struct orders *orders;
    struct result *result;
    struct sandbox sandbox;
    struct egress egress;
    struct tracer tracer;
    struct cgroup *cgroup; /* or NULL */
    struct streams streams;
    struct terminal terminal;
    int signals;
    struct pollfd lifeline;

    /* Each step of ending a run is due at a time, and is taken once. */
    double timeout_at;
    double kill_at;
    double force_at;
    double give_up_at;
    bool ended_by_us; /* result->status says why */
    bool in_a_hurry;  /* timed out or cancelled: a stalled reader is not waited for */
    bool out_of_patience;
    const char *limit;

    bool is_ready;
    bool started;
    bool exited;
    int wait_status; /* the command's if it `exited`, else init's */
    int stopped_by;  /* the signal that holds the command, on a terminal; or 0 */
    bool channel_has_ended;
    bool tree_is_gone;
    bool init_is_reaped;
    bool broker_is_busy;
};

/* watch.c: returns when the tree is gone, and its output delivered or given up on. */
void run_watch(struct run *run);

/* watch.c: returns whether a held sandbox has been built. */
bool run_await_ready(struct run *run);

/* watch.c: for one that is not to be used. */
void run_drop(struct run *run);

/* watch.c: once the tree is gone. */
void run_reap_init(struct run *run);

/* conclude.c: fills in the result. */
void run_conclude(struct run *run);
