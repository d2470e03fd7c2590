/* Where well-known secrets are kept. */
#pragma once

#include "base/host.h"

/* Appends the absolute paths, whether or not they exist. Fails when memory runs out. */
int secrets_list(const struct host *host, struct arena *arena, struct strings *paths) MUST_CHECK;
