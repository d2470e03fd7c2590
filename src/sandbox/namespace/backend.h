/*
 * Starting a sandbox. Two processes build it side by side:
 *
 *   init     PID 1 (init.c). Builds the root, then reaps and holds the lifeline.
 *   command  its child (command.c). Makes the other namespaces, gives up its privileges, waits
 *            for the root, checks the result and becomes the command.
 */
#pragma once

#include "plan/host_cache.h"
#include "plan/plan.h"
#include "runtime/cgroup/cgroup.h"
#include "sandbox/linux/hold.h"
#include "sandbox/linux/pty.h"
#include "sandbox/namespace/overlay.h"
#include "sandbox/trial.h"

struct launch {
    const struct plan *plan;
    char *const *argv; /* a copy: it must not point into `own_argv` */
    struct hold *hold; /* if not NULL, the command comes from here, once the sandbox is built */
    char **own_argv;   /* pinfold's own, which init wipes */
    int streams[3];    /* become 0, 1 and 2; each is that number, or above 2 */
    struct pty_request pty;
    struct overlays overlays; /* in a staged run, sorted as the plan's writable trees are */
    int landlock_abi;
    bool passes_protected_file; /* for reading, though it lies in a writable grant */
    /* Sockets to the egress broker, over which it orders others (plumbing.h); or -1. */
    int broker_setup; /* served by the command's process, until the broker is ready */
    int broker_link;  /* served by init from then on */
    int tracer; /* a socket over which the command's process sends its filter's listener; or -1 */
    int cgroup_doors[CGROUP_MAX_FILES];
    const struct trial *trial; /* NULL, except in a probe */
};

/* Always true, except in a probe. */
bool launch_has(const struct launch *launch, enum layer layer);

/* The stages of the command's filter. */
unsigned launch_filter(const struct launch *launch);

struct sandbox {
    pid_t init;
    int pidfd;
    int channel;       /* see channel.h; closing it ends the sandbox */
    bool is_adoptable; /* with Landlock: if the monitor dies, the supervisor can do its work */
};

/* SIGKILL does not end a process that is stuck in the kernel, or stopped by a tracer that is. */
#define GIVE_UP_MS 30000
#define fail_to_end(err)                                                                           \
    fail(err, E_SUPERVISION_FAILED, "a process of the sandbox is still there %d s after SIGKILL",  \
         GIVE_UP_MS / 1000)

/* From now on, sees files as the command will, and has no other power. */
int launch_lower_to_command(const struct plan *plan, struct error *err) MUST_CHECK;

/* plan_make and plan_find_created, seeing the host with no more power over files than the command
 * will have. */
int launch_plan(struct plan *plan, const struct policy *policy, const struct host *host,
                struct error *err) MUST_CHECK;
int launch_find_created(struct plan *plan, const struct host *host, struct strings *created,
                        struct error *err) MUST_CHECK;

/* Likewise for host_cache_is_current. */
bool launch_memo_is_current(const struct host_cache *cache);

/* Tells a probe which process is init. */
int launch_show_trial(const struct launch *launch, const struct sandbox *sandbox,
                      struct error *err) MUST_CHECK;

/* The caller is single-threaded, and waits for `init`. */
int launch_start(const struct launch *launch, struct sandbox *sandbox,
                 struct error *err) MUST_CHECK;
