/* A stage's layers, compared path by path with the host as it is now. */
#pragma once

#include "workspace/stage/changes.h"
#include "workspace/stage/files.h"
#include "workspace/stage/store.h"

#define SCAN_MAX_PATHS 4000000

/* A path that a layer has, or hides. */
struct item {
    struct item *parent; /* NULL for the top of a tree */
    size_t tree;
    const char *path;
    const char *name; /* in the directory that item_open_parent opens: "." for the top of a tree */
    struct file_state host;
    struct file_state staged; /* what the command saw */
    struct record base;

    bool is_in_layer;  /* if only as a whiteout */
    bool hides_host;   /* nothing of the host's shows below it */
    bool host_moved;   /* the host moved it or a parent, or changed a mode, in the run */
    bool host_removed; /* the host no longer has the directory, here or above */
    bool is_git_directory;
    bool has_protected_name; /* or place */
    bool is_change;
    bool is_conflict;
    bool is_protected;

    /* For apply. */
    bool is_chosen;
    bool is_held;
    bool stays; /* in the layer */
};

struct scan {
    struct arena arena;
    struct store *store;
    struct item **items; /* in the order of path_compare, so parents first */
    size_t count;
    struct strings protected; /* the manifest's, in lower case */
    const char *overlong;     /* a directory with paths that were too long to be listed, or NULL */
};

/*
 * Needs file_override_modes. `scan` starts zeroed, and must be released whatever the outcome.
 * Brings the manifest's records up to date, in memory; they then live as long as the scan.
 */
int scan_stage(struct scan *scan, struct store *store, struct error *err) MUST_CHECK;
void scan_release(struct scan *scan);

/* Fails if the scan had to leave paths out. */
int scan_check_complete(const struct scan *scan, struct error *err) MUST_CHECK;

enum side {
    SIDE_HOST,
    SIDE_STAGE,
};

int item_open_parent(const struct scan *scan, const struct item *item, enum side side) MUST_CHECK;
enum change_kind item_kind(const struct item *item);

/* The rest is compare.c, for scan.c. A directory on each side; negative where there is none. */
struct sides {
    int host;
    int stage;
};

/* Fills in an item that has its path, name and parent. Sets errno on failure. */
int item_compare(struct item *item, const struct scan *scan, struct sides dirs) MUST_CHECK;

/* Whether git may take the directory for a git directory, once the stage is applied. */
bool sides_make_git_directory(struct sides dirs);

/* Lowers the ASCII letters, as in the scan's protected paths. */
void path_fold_case(char *path);
