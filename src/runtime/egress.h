/* The supervisor's side of the egress broker: starting it, and hearing how it ended. */
#pragma once

#include "helpers/report.h"
#include "sandbox/namespace/backend.h"

struct egress {
    pid_t broker; /* 0 if the policy needs none */
    int pidfd;    /* readable once it has ended */
    struct broker_notes *notes;
};

/* Sets the launch's sockets to the broker, for the caller to close once the sandbox has them. */
int egress_start(struct egress *egress, struct launch *launch, struct error *err) MUST_CHECK;

/*
 * Kills the broker if it has not ended. Returns -1 if the broker had died. If that was while it
 * started, `err` is set to why. `ledger` is set, for the caller to free, if anything was denied.
 */
int egress_finish(struct egress *egress, const struct plan *plan, struct ledger **ledger,
                  struct error *err) MUST_CHECK;

/* For a sandbox that was never launched. */
void egress_abandon(struct egress *egress);
