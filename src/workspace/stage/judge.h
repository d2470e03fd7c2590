/* What a path of a survey amounts to: a change or none, a conflict, a protected path. */
#pragma once

#include "workspace/stage/survey.h"

/* A directory on each side; negative where that side has none. */
struct sides {
    int host;
    int stage;
};

/* Fills in an item that has its path and parent, from `name` in `dirs`. Sets errno on failure. */
int judge_item(struct item *item, const struct survey *survey, struct sides dirs,
               const char *name) MUST_CHECK;

/* Whether git would take the directory for a repository, once the stage is applied. */
bool judge_is_git_directory(struct sides dirs);

/* Lowers the ASCII letters, as in the survey's protected paths. */
void judge_fold_case(char *path);
