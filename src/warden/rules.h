/* The plan as a Landlock ruleset. */
#pragma once

#include "confine/launch.h"

int rules_apply(const struct launch *launch, struct error *err) MUST_CHECK;
