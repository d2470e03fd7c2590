/* A stage as an archive, for the snapshots of a session. Each runs in a child. */
#pragma once

#include "workspace/stage/store.h"

/* Writes the stage, whose records are up to date, at the file's offset. */
int store_pack(struct store *store, int file, struct error *err) MUST_CHECK;

/*
 * Puts such an archive in the place of all that the stage holds, which is lost only by success.
 * That goes into its new directory `old`, "old-NUMBER", for the caller to remove at leisure.
 */
int store_unpack(struct store *store, int file, const char *old, struct error *err) MUST_CHECK;

/* Makes a new stage hold the archive of a directory, as additions to an empty one of its own. */
int store_unpack_tree(struct store *store, int file, struct error *err) MUST_CHECK;

/*
 * Before an apply beneath a mounted overlay. That goes on taking the stage's new directories for
 * its own alone, and deletes in them without a whiteout. Made opaque, they say the same to a scan.
 */
int store_seal_new_directories(struct store *store, struct error *err) MUST_CHECK;
