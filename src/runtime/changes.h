/* What a run changed on the host or in its stage. */
#pragma once

#include "runtime/result.h"
#include "runtime/sandbox.h"

/* Once the sandbox is empty: fills in the result's changes, and warns of protected ones. */
void changes_collect(struct result *result, struct sandbox *sandbox);
