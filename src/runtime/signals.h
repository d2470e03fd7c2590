/* The signals that cancel or suspend a run, or are forwarded to its command, as a descriptor to
 * poll. */
#pragma once

#include "base/signal_set.h"

/* These no longer end pinfold, from now until it exits. One that comes waits for signals_watch. */
void signals_hold(signal_set forwarded);

/* From now on they no longer end pinfold, but make the returned descriptor readable. */
int signals_watch(signal_set forwarded, struct error *err) MUST_CHECK;

/* The number of a signal that has come, or 0. A terminal signals for keys and for a new size. */
int signals_take(int fd, bool *by_terminal);

/* Stops pinfold, or its process group as Ctrl-Z would, and returns when continued. */
void signals_stop(bool whole_job);

/* Lets all but the forwarded ones end pinfold again. */
void signals_unwatch(int *fd, signal_set forwarded);
