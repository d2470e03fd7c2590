/* The signals that cancel a run, as a descriptor to poll. */
#pragma once

#include "base/error.h"

/* From now on they no longer end pinfold, but make the returned descriptor readable. */
int cancel_watch(struct error *err) MUST_CHECK;

/* The number of a signal that has come, or 0. */
int cancel_take(int fd);

/* Lets them end pinfold again. */
void cancel_unwatch(int *fd);
