/* The tracer's life. */
#pragma once

#include "runtime/access_log.h"
#include "sandbox/namespace/backend.h"

/* Confines this process, takes the listener from `socket`, and answers until it is killed. */
_Noreturn void listen_main(const struct launch *launch, int socket, struct logbook *logbook);
