/* A run's life, from its launch until nothing of it is left. */
#pragma once

#include "confine/launch.h"
#include "supervise/result.h"

/*
 * Runs `launch`, whose streams and Landlock version it fills in, and returns when the whole tree is
 * gone. `result` starts zeroed; every outcome, failure included, is in it.
 */
void supervise(struct launch *launch, bool capture, struct result *result);
