/* The directory that --home names. */
#pragma once

#include "plan/plan.h"

/* Makes it if it is missing, undoes what a command did to its mode, and updates its entry. */
int home_prepare(struct plan *plan, struct error *err) MUST_CHECK;
