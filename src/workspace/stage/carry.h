/* Making one path of the host what the stage has. Failures return -1 and set errno. */
#pragma once

#include "workspace/stage/survey.h"

/* Deletes the host's file or empty directory. ESTALE says that it has changed since the survey. */
int carry_removal(const struct survey *survey, const struct item *item) MUST_CHECK;

/*
 * Puts the staged file in the place of the host's, in one step; ESTALE as above. `twin` is a hard
 * link to the same staged file that has been carried already, or NULL.
 */
int carry_item(const struct survey *survey, const struct item *item,
               const struct item *twin) MUST_CHECK;

/* Gives the host's file the time of the staged one. */
int carry_time(const struct survey *survey, const struct item *item) MUST_CHECK;

/* Removes what an interrupted carry_item may have left beside the item. */
int carry_clear_spare(const struct survey *survey, const struct item *item) MUST_CHECK;
