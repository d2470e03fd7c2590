#pragma once

#include "sandbox/namespace/backend.h"

/* Confines this process and executes the command. `init` is a socket to the parent. */
_Noreturn void command_main(const struct launch *launch, int channel, int init);
