/* The Landlock backend's self-check: it tries what must fail, on the sandbox's own things. */
#pragma once

#include "sandbox/namespace/backend.h"

int check_ward(const struct launch *launch, struct error *err) MUST_CHECK;
