/* A stage's layers, compared path by path with the host as it is now. */
#pragma once

#include "workspace/stage/changes.h"
#include "workspace/stage/store.h"

#define SURVEY_MAX_PATHS 4000000

/* A path that a layer has, or hides. */
struct item {
    struct item *parent; /* NULL for the top of a tree */
    size_t tree;
    const char *path;
    struct mark host;
    struct mark staged; /* what the command saw */
    struct record base;

    bool is_in_layer;  /* if only as a whiteout */
    bool hides_host;   /* nothing of the host's shows below it */
    bool is_unsettled; /* the host moved it or a parent, or changed their modes, since the run began
                        */
    bool is_lost;      /* the host no longer has the directory that was taken, here or above */
    bool is_git_directory;
    bool is_sensitive; /* by its name or place */
    bool is_change;
    bool is_conflict;
    bool is_protected;

    /* For apply. */
    bool is_chosen;
    bool is_held;
    bool stays; /* in the layer */
};

struct survey {
    struct arena arena;
    struct store *store;
    struct item **items; /* in the order of path_compare, so parents first */
    size_t count;
    struct strings protected; /* the manifest's, in lower case */
    const char *overlong;     /* a directory with paths that were too long to be listed, or NULL */
};

/*
 * Needs owner_override_modes. `survey` starts zeroed, and must be released whatever the outcome.
 * Brings the manifest's records up to date, in memory; they then live as long as the survey.
 */
int survey_take(struct survey *survey, struct store *store, struct error *err) MUST_CHECK;
void survey_release(struct survey *survey);

/* Fails if the survey had to leave paths out. */
int survey_check_whole(const struct survey *survey, struct error *err) MUST_CHECK;

enum side {
    SIDE_HOST,
    SIDE_STAGE,
};

/* Opens the directory that holds `item`, and gives its name there: "." for the top of a tree. */
int survey_open_parent(const struct survey *survey, const struct item *item, enum side side,
                       const char **name) MUST_CHECK;

enum change_kind item_kind(const struct item *item);
