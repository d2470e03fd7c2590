/* A policy as the file that would say it. */
#pragma once

#include "base/json.h"
#include "plan/plan.h"

/*
 * `directory` is where the file will lie, free of links; or NULL if that is unknown. The document
 * has been read back and planned. NULL on failure.
 */
json_t *policy_spell(const struct policy *policy, const struct host *host, const char *directory,
                     struct error *err) MUST_CHECK;
