/* The "limits" object of a request, which has the keys of a policy's and can only tighten them. */
#pragma once

#include "base/json.h"
#include "base/resource_limits.h"

/*
 * `limits` holds the policy's, and gets those that `object` names. Fails with request_invalid, and
 * changes nothing, if one is malformed or wider. Whether they can be enforced is not checked.
 */
int limits_narrow(struct limits *limits, json_t *object, struct error *err) MUST_CHECK;
