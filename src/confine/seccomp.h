/* Loading the system-call filters that filters/rules.c describes. */
#pragma once

#include "base/error.h"

enum seccomp_filter {
    FILTER_SANDBOX,
    FILTER_SANDBOX_WITH_SETGID,
    FILTER_NO_CHILDREN,
    FILTER_INIT,
    FILTER_BROKER,
};

/* Needs no_new_privs. Filters add up, and none can be taken off. */
int seccomp_apply(enum seccomp_filter filter, struct error *err) MUST_CHECK;
