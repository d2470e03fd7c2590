/* The state and the steps of drawing a lesson. Private to src/tools/learn. */
#pragma once

#include "tools/learn/lesson.h"

struct learner {
    struct lesson *lesson;
    struct arena *arena;
    const struct host *host;
    const struct evidence *evidence;
    struct error *err;

    const struct plan *base;  /* what the command has without any new grant */
    const struct plan *tools; /* the user's policy with toolchains */
    const struct plan *wide;  /* and with the host readable, as it was in the run */

    /* All paths from here on are clean, and free of links but for their last name. */
    struct strings homes;
    struct strings secrets;
    struct strings search_path; /* the caller's */

    /* What the command needed. */
    struct strings files;
    struct strings directories;
    struct strings writes;
    struct strings private_writes; /* the private home takes these, unless a grant covers them */
    struct strings links;
    struct strings detours; /* directories that were entered, and left again by ".." */

    struct strings reads;   /* the roots of `files` and `directories` */
    struct strings aliases; /* other names of granted paths, which bring their links along */
};

struct directory {
    const struct host *host;
    const char *path;
};

/* learner.c: what the steps share. */
int learner_keep(struct learner *learner, struct strings *list, const char *path) MUST_CHECK;
int learner_refuse(struct learner *learner, enum sighting_kind kind, const char *target,
                   const char *reason) MUST_CHECK;
int learner_refuse_host(struct learner *learner, const char *target, const char *reason) MUST_CHECK;
/* The part of `path` below a home directory, or NULL. */
const char *learner_below_home(const struct learner *learner, const char *path);
/* Takes a `struct directory`. */
bool directory_has(const void *directory, const char *name);
bool plan_shows_host_at(const struct plan *plan, const char *path);
void paths_sort_unique(struct strings *paths);

/* bounds.c: what is never proposed. Each gives the reason, or NULL. */
const char *bounds_why_secret(const struct learner *learner, const char *path);
const char *bounds_why_not_read(const struct learner *learner, const char *path);
const char *bounds_why_not_write(const struct learner *learner, const char *path);

/* The steps, in the order in which lesson_draw takes them. */
int learn_bounds(struct learner *learner) MUST_CHECK;     /* bounds.c */
int learn_toolchains(struct learner *learner) MUST_CHECK; /* sift.c */
int learn_needs(struct learner *learner) MUST_CHECK;      /* sift.c */
int learn_roots(struct learner *learner) MUST_CHECK;      /* roots.c */
int learn_ways(struct learner *learner) MUST_CHECK;       /* ways.c */
int learn_hosts(struct learner *learner) MUST_CHECK;      /* hosts.c */
