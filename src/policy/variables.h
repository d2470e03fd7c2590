/* What pinfold knows about environment variables. A *setting* is a string NAME=VALUE. */
#pragma once

#include "base/arena.h"

/* Whether the loader, a shell or a common runtime takes code or options from this variable. */
bool variable_steers_programs(const char *name);

/* Whether the setting is about the terminal, locale, time zone or git's idea of the user, and so
 * passes by default. */
bool variable_is_inherited(const char *setting);

/* The slot in `settings` that has the same name as `name`, itself a name or a setting; or NULL. */
const char **variable_find(const struct strings *settings, const char *name);
