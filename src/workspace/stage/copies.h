/*
 * Telling a whole copy of a stage from a partial one. Deletions are devices and attributes in a
 * layer, and `cp -r`, tar and rsync leave those out by default, as they do modes, times and links.
 */
#pragma once

#include "workspace/stage/scan.h"

/* See struct staged_tree. */
uint64_t copies_identify_layer(const struct store *store, size_t tree);

/* An item's term in its tree's shape. `staged` is as the layer has it, whiteouts included. */
uint64_t copies_shape(const struct item *item);

/* Fails if the stage is a copy that cannot be shown to be whole. */
int copies_refuse_partial(struct store *store, struct error *err) MUST_CHECK;
