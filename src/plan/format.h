/* A plan for people and for programs. Neither form holds the value of any variable. */
#pragma once

#include "base/json.h"
#include "plan/plan.h"

/* Fails when memory runs out. */
int plan_print(const struct plan *plan, const struct policy *policy, const char *backend,
               FILE *out) MUST_CHECK;

/* NULL when memory runs out. */
json_t *plan_to_json(const struct plan *plan, const struct policy *policy,
                     const char *backend) MUST_CHECK;
