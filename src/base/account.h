/* Who the command will be. Reads the files itself: NSS would load libraries on every launch. */
#pragma once

#include "base/host.h"

/* Sets the host's identity, user and account_home, for "USER[:GROUP]" or, with NULL, the caller. */
int account_find(struct host *host, const char *user, struct arena *arena,
                 struct error *err) MUST_CHECK;
