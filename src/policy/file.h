/* Policy files. Errors name the file, the line and the cause. */
#pragma once

#include "policy/policy.h"

/* Adds the settings in the file at `path` to `policy`. */
int policy_load(struct policy *policy, const char *path, struct error *err) MUST_CHECK;

/* The same for a file's bytes; `name` is for messages. */
int policy_parse(struct policy *policy, const char *name, const char *data, size_t size,
                 struct error *err) MUST_CHECK;
