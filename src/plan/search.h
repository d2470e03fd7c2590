/* What sensitive.c and sensitive_git.c share. */
#pragma once

#include "plan/protected_search.h"

enum place_kind {
    PLACE_DIRECTORY,
    PLACE_GIT_DIRECTORY,
    PLACE_MODULES, /* holds git directories, at any depth */
};

struct place {
    const char *path;
    enum place_kind kind;
    unsigned depth;       /* of a plain directory */
    const char *checkout; /* of a git directory, if known */
};

struct scan {
    struct planner *planner;
    struct sensitive *found;
    struct place *places;
    size_t place_count;
    size_t directory_count;
    struct strings git_places; /* free of links, so that none is scanned twice */
};

bool is_among(const char *name, const char *const *names);
int scan_add(struct scan *scan, const char *path) MUST_CHECK;
int scan_add_if_there(struct scan *scan, const char *path) MUST_CHECK;
int scan_queue(struct scan *scan, struct place place) MUST_CHECK;

/* A directory that cannot be listed is added whole, unless it is a grant itself. */
int scan_list(struct scan *scan, const char *path, struct listing *listing) MUST_CHECK;

/* sensitive_git.c */
bool is_git_directory(const struct listing *listing);
int scan_queue_git(struct scan *scan, struct place place) MUST_CHECK;
int scan_dot_git(struct scan *scan, const char *checkout) MUST_CHECK;
int scan_git_place(struct scan *scan, const struct place *place) MUST_CHECK;
