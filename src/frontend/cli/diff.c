#include "frontend/cli/review.h"

#include "frontend/cli/cli.h"
#include "workspace/stage/patch.h"

#include <sys/stat.h>

#define MAX_NAMED 10

static bool is_change(const struct item *item)
{
    return item->is_change;
}

static void print_notes(const struct item *item)
{
    mode_t old = (mode_t)item->host.mode;
    mode_t fresh = file_safe_mode(&item->staged);

    if (old && fresh && ((old ^ fresh) & S_IFMT))
        printf("  (%s -> %s)", file_type_name(old), file_type_name(fresh));
    else if (old && fresh && old != fresh)
        printf("  (mode %04o -> %04o)", old & ALLPERMS, fresh & ALLPERMS);
    else if (fresh && !S_ISREG(fresh) && !S_ISDIR(fresh))
        printf("  (%s)", file_type_name(fresh));
    if (item->is_protected)
        fputs("  (protected)", stdout);
    if (item->is_conflict)
        fputs("  (conflict)", stdout);
}

static void print_summary(const struct review *review)
{
    for (size_t i = 0; i < review->scan.count; i++) {
        const struct item *item = review->scan.items[i];
        if (!item->is_change)
            continue;
        printf("%-9s", change_kind_name(item_kind(item)));
        review_print_path(review, item, stdout);
        print_notes(item);
        putchar('\n');
    }
}

/* `git apply` knows nothing of protections or conflicts. */
static void warn_of_patch(const struct review *review)
{
    size_t omitted = 0;

    for (size_t i = 0; i < review->scan.count; i++) {
        const struct item *item = review->scan.items[i];
        const char *reason = item->is_change ? patch_omission(&review->scan, item) : NULL;
        if (!item->is_change || (reason && omitted++ >= MAX_NAMED))
            continue;
        if (reason)
            fprintf(stderr, "pinfold: not in the patch (%s): ", reason);
        else if (item->is_conflict)
            fputs("pinfold: warning: the patch undoes a change on the host: ", stderr);
        else if (patch_is_blocked_by(&review->scan, i))
            fputs("pinfold: warning: git apply needs this empty directory removed: ", stderr);
        else if (item->is_protected)
            fputs("pinfold: warning: the patch has a protected path: ", stderr);
        else
            continue;
        review_print_path(review, item, stderr);
        fputc('\n', stderr);
    }
    if (omitted > MAX_NAMED)
        fprintf(stderr, "pinfold: not in the patch: %zu more\n", omitted - MAX_NAMED);
}

int diff_main(struct review *review)
{
    if (review->flags == (REVIEW_JSON | REVIEW_PATCH))
        return fail(&review->error, E_USAGE, "--json and --patch cannot be combined");
    if (review_open(review, STORE_READ) < 0)
        return -1;
    if (review->flags & REVIEW_JSON)
        return cli_print_json(json_pack("{si so sn}", "version", 1, "changes",
                                        review_to_json(review, is_change), "error"),
                              0);
    if (!(review->flags & REVIEW_PATCH))
        print_summary(review);
    else if (patch_print(&review->scan, stdout, &review->error) < 0)
        return -1;
    else if (fflush(stdout) == 0)
        warn_of_patch(review);
    return cli_finish_output(false);
}
