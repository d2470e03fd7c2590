/*
 * Reading git's configuration syntax (git-config(1)). Whatever git accepts is read as git reads it,
 * or `is_incomplete` says that it was not.
 */
#pragma once

#include "base/buffer.h"

struct git_setting {
    char section[64]; /* lower case */
    char subsection[1024];
    char key[64];     /* lower case */
    char value[4096]; /* "true" if the key stands alone */

    bool is_cut;        /* one of those did not fit, and holds only its start */
    bool header_is_cut; /* the section or the subsection did not */
    bool is_incomplete; /* so far, a setting was left out, or the text could not be understood */
};

/*
 * Takes the next setting from `text`, leaving out those that do not fit. Pass the same, at first
 * zeroed, `setting` each time.
 */
bool git_config_next(struct span *text, struct git_setting *setting);

/* The same, but it also gives those that do not fit. */
bool git_config_next_or_cut(struct span *text, struct git_setting *setting);

bool git_setting_is(const struct git_setting *setting, const char *section, const char *key);
