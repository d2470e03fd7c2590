/* Making the host what the command saw. */
#pragma once

#include "workspace/stage/scan.h"

/* What the user asked for. The lists are reduced path sets. */
struct choice {
    struct strings paths; /* all, if there are none */
    struct strings excluded;
    bool allows_protected;
    bool forces; /* the stage wins the conflicts within `paths` */
};

/* Marks the items as chosen or held (choose.c). */
int apply_choose(struct scan *scan, const struct choice *choice, struct error *err) MUST_CHECK;
bool item_makes_directory(const struct item *item);

/*
 * Makes the chosen changes, none of them a conflict, and drops them from the stage. `access` is the
 * socket of access_start's process.
 */
int apply_chosen(struct scan *scan, int access, struct error *err) MUST_CHECK;

/* Removes from the host what an interrupted apply may have left there. */
int apply_remove_temporaries(const struct scan *scan, struct error *err) MUST_CHECK;

/* The rest is apply_item.c, for apply.c. Failures return -1 and set errno. */

/* Deletes the host's file or empty directory. ESTALE says that it has changed since the scan. */
int item_apply_deletion(const struct scan *scan, const struct item *item) MUST_CHECK;

/*
 * Puts the staged file in the place of the host's, in one step; ESTALE as above. `first_link` is a
 * hard link to the same staged file that has been applied already, or NULL.
 */
int item_apply(const struct scan *scan, const struct item *item, const struct item *first_link,
               int access) MUST_CHECK;

/* Gives the host's file the time of the staged one. */
int item_apply_time(const struct scan *scan, const struct item *item) MUST_CHECK;

/* Removes what an interrupted item_apply may have left beside the item. */
int item_remove_temporary(const struct scan *scan, const struct item *item) MUST_CHECK;
