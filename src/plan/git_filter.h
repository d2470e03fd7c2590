/* Filtering the user's git configuration down to what a sandbox gets. Private to src/plan. */
#pragma once

#include "plan/planner.h"
#include "workspace/git/config.h"

#define GIT_SETTINGS_REASON "git: the user's identity, without credentials"

struct config_copy {
    struct planner *planner;
    struct strings urls;  /* of the remotes of the workspace's repository */
    struct strings files; /* the user's and the system's that were read */
    size_t file_count;
    struct strings dropped;     /* keys that are left out, although they change what a commit is */
    const char *hidden_include; /* of the repository's own configuration */
    const char *hidden_hooks;
    const char *ignore_file;
    bool is_dormant;     /* the file being read does not apply to the workspace's repository now */
    struct entry *parts; /* files that `text` includes under a condition */
    size_t part_count;
    char text[16384];
};

/*
 * Adds what a sandbox gets of the file and its includes. The repository's own files are `is_local`:
 * git reads those itself, and nothing is copied from them.
 */
int config_copy_add_file(struct config_copy *config, const char *path, bool is_local) MUST_CHECK;

/* Leaves out a setting after which `spare` bytes would not fit, rather than cut it. */
void config_copy_add(struct config_copy *config, const struct git_setting *setting, size_t spare);

/* `*text` is NULL for a file that is denied, or that a command could have chosen by a link. */
int planner_read_trusted(struct planner *planner, const char *path, struct resolution *found,
                         const char **text) MUST_CHECK;
