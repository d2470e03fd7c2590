/* A tool call: one JSON document that gives a command and a narrow policy. See docs/tools.md. */
#pragma once

#include "policy/policy.h"

#define CALL_TIMEOUT_MS 10000

/* `policy` is as policy_init left it. `command` lives in its arena, and has a NULL after its end.
 */
int call_load(struct policy *policy, struct strings *command, const char *path,
              struct error *err) MUST_CHECK;
int call_parse(struct policy *policy, struct strings *command, const char *data, size_t size,
               struct error *err) MUST_CHECK;
