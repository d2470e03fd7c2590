/* From what the two sides of a probe saw to a finding. */
#pragma once

#include "tools/probe/fixture.h"

void finding_set(struct finding *finding, enum probe_state state, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Proved only if every confined attempt failed, and every one of the positive control succeeded. */
void verdict_reach(struct finding *finding, const struct probe *probe, const struct tally *confined,
                   const struct tally *open);
