/*
 * Tells whether the sandbox is about to refuse a path that the host has. It looks the path up in
 * the sandbox's root, as the kernel will a moment later. Nothing is allowed or refused by this.
 */
#pragma once

#include "helpers/tracer/calls.h"
#include "plan/plan.h"
#include "runtime/access_log.h"

struct judge {
    const struct plan *plan;
    struct host host;
    int root; /* the sandbox's */
    struct logbook *logbook;
};

/* `path` is absolute. Returns whether a denial was recorded. */
bool judge_path(const struct judge *judge, const char *path, enum want want, bool follows);
