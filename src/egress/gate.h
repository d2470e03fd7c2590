/* Every decision of the broker: what may be reached, and the record of what may not. No I/O. */
#pragma once

#include "egress/guard.h"
#include "egress/ledger.h"

#define GATE_MAX_NAMES 8192

struct gate {
    const struct network *network;
    struct ledger *ledger;
    own_address_test *is_own;
    void *context;

    struct arena arena;
    struct strings names; /* each stands behind the address that its index gives */
    struct denial last;   /* the latest refusal */
};

/* Turns a stand-in address back into its name first. A port of 0 asks about any port. */
bool gate_admits(struct gate *gate, struct target *target);

/* Keeps those of the addresses that the target may lead to. None left is a denial. */
size_t gate_filter(struct gate *gate, const struct target *target, struct address *addresses,
                   size_t count);

/* The address in 198.18.0.0/15 that stands for an allowed name inside the sandbox. */
int gate_stand_in(struct gate *gate, const char *name, struct address *address) MUST_CHECK;

void gate_record(struct gate *gate, const struct target *target, const char *format, ...)
    PRINTF_LIKE(3, 4);

void gate_release(struct gate *gate);
