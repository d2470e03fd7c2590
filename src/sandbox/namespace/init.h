#pragma once

#include "sandbox/namespace/backend.h"

/* The life of PID 1, from the moment that its namespaces were made. */
_Noreturn void init_main(const struct launch *launch, int channel);
