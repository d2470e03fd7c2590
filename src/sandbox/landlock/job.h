/* The monitor's child, which becomes the command. */
#pragma once

#include "sandbox/linux/ruleset.h"
#include "sandbox/namespace/backend.h"

/* `monitor` is a socket, over which it sends its filter's listener, and hears that `ruleset` is
 * complete. */
_Noreturn void ward_main(const struct launch *launch, int channel, int monitor,
                         struct ruleset *ruleset);
