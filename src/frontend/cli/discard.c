#include "frontend/cli/cli.h"

#include "frontend/cli/review.h"
#include "workspace/stage/apply.h"
#include "workspace/stage/owner.h"

/* Only an interrupted apply leaves anything on the host, and no trouble there keeps the stage. */
static void clear_host(struct review *review)
{
    struct error *err = &review->error;

    if (review->store.manifest.is_applying &&
        (owner_override_modes(err) < 0 || survey_take(&review->survey, &review->store, err) < 0 ||
         apply_clear_spares(&review->survey, err) < 0))
        cli_print_error(err);
}

int discard_main(int argc, char **argv)
{
    SCOPED(review_release) struct review review = {.store = STORE_NONE};

    (void)argc;
    if (review_parse(&review, argv, 0) < 0)
        return review_refuse(&review);
    if (review.flags & REVIEW_HELP) {
        puts("Usage: pinfold discard STAGE\n\n"
             "Removes a stage with all its changes. Refuses a directory that is not one.");
        return cli_finish_output(false);
    }
    if (store_open(&review.store, review.stage, STORE_DISCARD, &review.error) < 0)
        return review_refuse(&review);
    clear_host(&review);
    return store_remove(&review.store, &review.error) < 0 ? review_refuse(&review) : 0;
}
