#include "frontend/cli/review.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "frontend/cli/cli.h"
#include "runtime/result.h"
#include "workspace/stage/apply.h"

#include <stdlib.h>
#include <string.h>

static bool touches_a_tree(const struct manifest *manifest, const char *path)
{
    for (size_t i = 0; i < manifest->tree_count; i++)
        if (path_within(path, manifest->trees[i].path) ||
            path_within(manifest->trees[i].path, path))
            return true;
    return false;
}

/* Links count only on the way to a tree: in it, a path may exist in the stage alone. */
static int locate(struct review *review, const char **typed)
{
    const struct manifest *manifest = &review->store.manifest;
    struct arena *arena = &review->store.arena;
    char *path = arena_format(arena, "%s/%s", **typed == '/' ? "" : review->cwd, *typed);
    char real[PATH_MAX];

    if (!path)
        return fail_memory(&review->error);
    path_clean(path);
    const char *found = path;
    const char *rest = path;
    for (size_t length; !touches_a_tree(manifest, found);) {
        if (!path_next(&rest, &length))
            return fail(&review->error, E_USAGE, "%s is in none of the stage's trees", path);
        const char *start = arena_format(arena, "%.*s", (int)(rest - path), path);
        if (!start || (realpath(start, real) && !(found = arena_format(arena, "%s%s", real, rest))))
            return fail_memory(&review->error);
    }
    *typed = found;
    return 0;
}

static bool is_applied(const struct item *item)
{
    return item->is_chosen && item->is_change;
}

static bool is_held(const struct item *item)
{
    return item->is_held;
}

static bool is_conflict(const struct item *item)
{
    return item->is_chosen && item->is_conflict;
}

static size_t count(const struct scan *scan, bool (*wanted)(const struct item *item))
{
    size_t total = 0;

    for (size_t i = 0; i < scan->count; i++)
        total += wanted(scan->items[i]);
    return total;
}

static int refuse_conflicts(const struct scan *scan, struct error *err)
{
    size_t conflicts = 0;

    for (size_t i = 0; i < scan->count; i++)
        if (is_conflict(scan->items[i]) && conflicts++ == 0)
            error_set(err, E_STAGE_CONFLICT, "nothing was applied: the host has changed %s",
                      scan->items[i]->path);
    if (conflicts > 1)
        text_append(err->message, sizeof(err->message), " and %zu more", conflicts - 1);
    return conflicts ? -1 : 0;
}

static int apply(struct review *review)
{
    struct scan *scan = &review->scan;

    for (size_t i = 0; i < review->paths.count; i++)
        if (locate(review, &review->paths.items[i]) < 0)
            return -1;
    path_set_reduce(&review->paths);
    apply_choose(scan, &review->paths, review->flags & REVIEW_ALLOW_PROTECTED);
    if (apply_remove_temporaries(scan, &review->error) < 0 ||
        refuse_conflicts(scan, &review->error) < 0)
        return -1;
    return apply_chosen(scan, &review->error);
}

static void print_each(const struct review *review, const char *label,
                       bool (*wanted)(const struct item *item))
{
    for (size_t i = 0; i < review->scan.count; i++) {
        if (!wanted(review->scan.items[i]))
            continue;
        fprintf(stderr, "pinfold: %s: ", label);
        review_print_path(review, review->scan.items[i], stderr);
        fputc('\n', stderr);
    }
}

static bool is_new_git_config(const struct item *item)
{
    return item->is_held && !item->host.mode && item->parent && item->parent->is_git_directory &&
           strcmp(path_name(item->path), "config") == 0;
}

static void print_outcome(const struct review *review)
{
    size_t applied = count(&review->scan, is_applied);

    printf("applied %zu change%s\n", applied, applied == 1 ? "" : "s");
    if (fflush(stdout) != 0 || count(&review->scan, is_held) == 0)
        return;
    print_each(review, "held back", is_held);
    if (count(&review->scan, is_new_git_config) > 0)
        fputs("pinfold: a new git repository lacks its config, and so its remotes; "
              "`git init` there writes a plain one\n",
              stderr);
    cli_note("pinfold: the host may run or obey these; look at them, then: pinfold apply %s "
             "--allow-protected [PATH...]",
             shell_quote(review->stage).text);
}

static int print_json(const struct review *review, bool failed)
{
    json_t *object =
        json_pack("{si so so so so}", "version", 1, "applied",
                  failed ? json_array() : review_to_json(review, is_applied), "held",
                  review_to_json(review, is_held), "conflicts", review_to_json(review, is_conflict),
                  "error", failed ? json_from_error(&review->error) : json_null());

    return cli_print_json(object, failed ? EXIT_NOT_STARTED : 0);
}

int apply_main(struct review *review)
{
    bool failed = review_open(review, STORE_WRITE) < 0 || apply(review) < 0;
    if (review->flags & REVIEW_JSON)
        return print_json(review, failed);
    if (failed) {
        print_each(review, "conflict", is_conflict);
        return -1;
    }
    print_outcome(review);
    return cli_finish_output(false);
}
