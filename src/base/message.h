/* Passing descriptors over a unix socket. Failures return -1 and set errno. */
#pragma once

#include "base/macros.h"

#include <stddef.h>

#define HANDOVER_MAX 8

/* Sends one message with `count` descriptors, which may be none. */
int handover_send(int socket, const int *fds, size_t count) MUST_CHECK;

/* Waits for one message with exactly `count` descriptors. They are close-on-exec. A message
 * with none fails, with its one byte as the errno. */
int handover_receive(int socket, int *fds, size_t count) MUST_CHECK;
