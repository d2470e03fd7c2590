/* Making the host what the command saw. */
#pragma once

#include "workspace/stage/survey.h"

/*
 * Marks the items at and below `paths`, or all if there are none, as chosen or held. Returns how
 * many of the chosen ones are conflicts.
 */
size_t apply_choose(struct survey *survey, const struct strings *paths, bool allow_protected);

/* Carries out the chosen changes, none of them a conflict, and drops them from the stage. */
int apply_chosen(struct survey *survey, struct error *err) MUST_CHECK;

/* Removes from the host what an interrupted apply may have left there. */
int apply_clear_spares(const struct survey *survey, struct error *err) MUST_CHECK;
