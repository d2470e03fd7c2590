/* The warden's child, which becomes the command. */
#pragma once

#include "confine/launch.h"
#include "confine/ruleset.h"

/* `warden` is a socket, over which it sends its filter's listener, and hears that `ruleset` is
 * complete. */
_Noreturn void ward_main(const struct launch *launch, int channel, int warden,
                         struct ruleset *ruleset);
