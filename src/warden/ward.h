/* The warden's child, which becomes the command. */
#pragma once

#include "confine/launch.h"

/* `warden` is a socket, over which it sends its filter's listener. */
_Noreturn void ward_main(const struct launch *launch, int channel, int warden);
