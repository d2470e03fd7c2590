#pragma once

#include "confine/launch.h"

/* Confines this process and executes the command, once init has sent its word over `go`. */
_Noreturn void command_main(const struct launch *launch, int channel, int go);
