#include "frontend/cli/review.h"

#include "frontend/cli/cli.h"
#include "workspace/stage/apply.h"

int discard_main(struct review *review)
{
    struct error *err = &review->error;

    if (store_open(&review->store, review->stage, STORE_DISCARD, err) < 0)
        return -1;
    /* Only an interrupted apply leaves anything on the host. No trouble there keeps the stage. */
    if (review->store.manifest.is_applying &&
        (file_override_modes(err) < 0 || scan_stage(&review->scan, &review->store, err) < 0 ||
         apply_remove_temporaries(&review->scan, err) < 0))
        cli_print_error(err);
    return store_remove(&review->store, err);
}
