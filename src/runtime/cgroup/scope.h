/* Asking systemd for a transient scope: the user's manager, or the system's for root. */
#pragma once

#include "base/error.h"

#define SCOPE_SUFFIX ".scope"

/* Moves this process into a new, delegated scope, which systemd removes once it is empty. */
int scope_enter(struct error *err) MUST_CHECK;

/* The conversation alone, on a connected socket. */
int scope_request(int manager, const char *unit, int patience_ms, struct error *err) MUST_CHECK;
