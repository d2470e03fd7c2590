/* The settings that a command may leave in a repository's configuration. All others are refused. */
#pragma once

#include "base/arena.h"

struct git_name {
    const char *section;
    const char *subsection;
    const char *key;
};

/* The path that a URL names on this machine; or NULL. */
const char *git_url_path(const char *url);

/* Whether the key says where a remote is. */
bool git_name_is_url(const struct git_name *name);

/* A NULL `value` asks about removing the key. `remotes` are those that have a URL, sorted. */
bool git_setting_is_harmless(const struct git_name *name, const char *value,
                             const struct strings *remotes);
