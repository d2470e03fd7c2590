/* The last steps of the command's process, in either backend. */
#pragma once

#include "sandbox/namespace/backend.h"

/* Hands the egress broker what it orders, until that is confined and listening. */
int execute_await_broker(const struct launch *launch, struct error *err) MUST_CHECK;

/* Once confined: becomes the command. `keeper` is a socket to the parent. */
_Noreturn void execute_command(const struct launch *launch, int channel, int keeper);
