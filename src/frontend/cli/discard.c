#include "frontend/cli/review.h"

#include "base/path_set.h"
#include "frontend/cli/cli.h"
#include "workspace/stage/apply.h"
#include "workspace/stage/layers.h"

static int discard_paths(struct review *review)
{
    struct scan *scan = &review->scan;
    struct error *err = &review->error;
    size_t count = 0;

    if (review_open(review, STORE_WRITE) < 0 || apply_remove_temporaries(scan, err) < 0)
        return -1;
    for (size_t i = 0; i < scan->count; i++) {
        struct item *item = scan->items[i];
        item->stays = !path_set_find(&review->paths, item->path);
        count += !item->stays && item->is_change;
    }
    if (layers_prune(scan, PRUNE_EVERYWHERE, err) < 0 || layers_record(&review->store, err) < 0)
        return -1;
    printf("discarded %zu change%s\n", count, count == 1 ? "" : "s");
    return cli_finish_output(false);
}

int discard_main(struct review *review)
{
    struct error *err = &review->error;

    if (review->paths.count > 0)
        return discard_paths(review);
    if (store_open(&review->store, review->stage, STORE_DISCARD, err) < 0)
        return -1;
    /* Only an interrupted apply leaves anything on the host. No trouble there keeps the stage. */
    if (review->store.manifest.is_applying &&
        (file_override_modes(err) < 0 || scan_stage(&review->scan, &review->store, err) < 0 ||
         apply_remove_temporaries(&review->scan, err) < 0))
        cli_print_error(err);
    return store_remove(&review->store, err);
}
