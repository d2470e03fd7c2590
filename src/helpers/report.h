/* The denials of a run. The broker keeps them in memory that the supervisor reads afterwards. */
#pragma once

#include "base/arena.h"

#define LEDGER_SIZE 100

struct denial {
    char target[272];
    char hint[320];
    unsigned count;
};

struct ledger {
    unsigned count;
    unsigned omitted; /* attempts on targets that there was no room for */
    struct denial denials[LEDGER_SIZE];
};

void ledger_record(struct ledger *ledger, const struct denial *denial);

/*
 * A copy for the caller to free, or NULL. It is well-formed whatever the original holds, and has
 * `secrets` redacted out: a command can put its credential into the name that it asks for.
 */
struct ledger *ledger_copy(const struct ledger *ledger, const struct strings *secrets) MUST_CHECK;
