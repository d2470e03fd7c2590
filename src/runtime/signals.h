/* The signals that cancel or suspend a run, as a descriptor to poll. */
#pragma once

#include "base/error.h"

/* From now on they no longer end pinfold, but make the returned descriptor readable. */
int signals_watch(struct error *err) MUST_CHECK;

/* The number of a signal that has come, or 0. */
int signals_take(int fd, bool *by_key);

/* Stops pinfold, or its process group as Ctrl-Z would, and returns when continued. */
void signals_stop(bool whole_job);

/* Lets them end pinfold again. */
void signals_unwatch(int *fd);
