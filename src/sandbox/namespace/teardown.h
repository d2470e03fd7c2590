/*
 * Taking a mount namespace apart waits for the kernel's RCU, and is a tenth of a short run. Whoever
 * drops the last reference pays for it, so init leaves one for a kernel worker to drop. The other
 * way, not waiting for init, would leave zombies in containers whose PID 1 reaps none.
 */
#pragma once

#include "sandbox/spec.h"

/* Before the pivot. Leaves `*mounts` alone if they must be gone by the time pinfold returns. */
int teardown_prepare(const struct sandbox_spec *spec, int *mounts, struct error *err) MUST_CHECK;

/* Once the sandbox is empty. If this fails, init's exit only takes longer. */
void teardown_defer(int mounts);
