/* Taking paths out of a stage's layers, so that later runs see the host's again. */
#pragma once

#include "workspace/stage/scan.h"

enum prune_reach {
    PRUNE_WHERE_FREE, /* not from a directory that stays and hides the host's; needs no space */
    PRUNE_EVERYWHERE,
};

/* Drops each item of which neither itself nor anything below is marked with `stays`. */
int layers_prune(struct scan *scan, enum prune_reach reach, struct error *err) MUST_CHECK;

/* Saves the manifest as it is after that. Its records are gone when this returns. */
int layers_record(struct store *store, struct error *err) MUST_CHECK;
