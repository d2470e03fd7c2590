/*
 * A view of the host that remembers what it was asked. Planning walks the same directories many
 * times, so this saves it most of its calls; and it tells later whether a plan is still current.
 */
#pragma once

#include "plan/host.h"

struct memo {
    struct host host; /* first, so that its functions can find the rest */
    const struct host *real;
    struct memo_state *state;
};

/* With `for_later`, it also notes what memo_is_current needs of listings and files. */
int memo_open(struct memo *memo, const struct host *real, bool for_later,
              struct error *err) MUST_CHECK;

/* Whether every answer would be the same now, mounts aside. False if that cannot be told. */
bool memo_is_current(const struct memo *memo);

/* Takes one that is zeroed too. */
void memo_close(struct memo *memo);
