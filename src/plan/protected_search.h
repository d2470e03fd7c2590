/* Finding the files in writable trees that the host's programs would later run or obey. */
#pragma once

#include "plan/planner.h"
#include "workspace/git/directory.h"

/* How far below the top of each writable grant it looks, and in how many directories, and git's. */
#define SENSITIVE_DEPTH 2
#define SENSITIVE_MAX_DIRECTORIES 1000

struct sensitive {
    struct strings paths;   /* as named, sorted; the last component may be a link */
    bool is_partial;        /* there was too much, or something could not be read */
    const char *unlistable; /* a writable grant that could not be listed, or NULL */
};

int sensitive_find(struct planner *planner, struct sensitive *found) MUST_CHECK;

enum git_directory_match listing_match_git(const struct listing *listing);

/* The rest is what protected_search.c and protected_search_git.c share. */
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
    const char *real;     /* `path` free of links; NULL for a plain directory */
};

struct search {
    struct planner *planner;
    struct sensitive *found;
    struct place *places; /* the queue */
    size_t place_count;
    size_t directory_count;
};

void search_add(struct search *search, const char *path);
int search_add_if_there(struct search *search, const char *path) MUST_CHECK;
void search_queue(struct search *search, struct place place);

/* A directory that cannot be listed is added whole, unless it is a grant itself. */
int search_list(struct search *search, const char *path, struct listing *listing) MUST_CHECK;

int search_queue_git(struct search *search, enum place_kind kind, const char *path,
                     const char *checkout) MUST_CHECK;
int search_dot_git(struct search *search, const char *checkout) MUST_CHECK;
int search_git_directory(struct search *search, struct place place) MUST_CHECK;
