/* Proving the user's own policy, in its real plan, without reading or changing any of its files. */
#pragma once

#include "tools/probe/side.h"

size_t user_policy_finding_count(const struct plan *plan);

/* Names the findings: each deny, then each read grant. */
void user_policy_name(const struct plan *plan, struct finding *findings);

void user_policy_prove(struct site *site, struct tally *tally, struct finding *findings);
