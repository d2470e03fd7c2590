/* The plan as a Landlock ruleset. The monitor fills it in while the ward loads its filter. */
#pragma once

#include "sandbox/linux/ruleset.h"
#include "sandbox/namespace/backend.h"

int rules_open(struct ruleset *ruleset, const struct launch *launch, struct error *err) MUST_CHECK;

/* Needs the private directory, and the command's descriptors. */
int rules_fill(const struct ruleset *ruleset, const struct plan *plan,
               struct error *err) MUST_CHECK;
