/* Signals by name, and sets of them that can be copied and compared. */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <stdint.h>

typedef uint64_t signal_set;

#define SIGNAL_BIT(number) ((signal_set)1 << ((number)-1))

/* Never forwarded, so a caller who has SIGTERM forwarded can send this in its place. */
#define SIGNAL_CANCEL SIGSTKFLT

/* "HUP", "sighup", "1" or "RTMIN+2". Returns the number, or -1. */
int signal_parse(const char *text) MUST_CHECK;

/* Adds a signal that pinfold can pass on to a command. */
int signal_set_add_forwarded(signal_set *set, const char *text, struct error *err) MUST_CHECK;
