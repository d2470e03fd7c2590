/* Reading git's configuration syntax (git-config(1)). It stops quietly where git would complain. */
#pragma once

#include "base/buffer.h"

struct git_setting {
    char section[64]; /* lower case */
    char subsection[1024];
    char key[64];     /* lower case */
    char value[4096]; /* "true" if the key stands alone */
};

/* Takes the next setting from `text`. Pass the same, at first zeroed, `setting` each time. */
bool git_config_next(struct span *text, struct git_setting *setting);

bool git_setting_is(const struct git_setting *setting, const char *section, const char *key);
