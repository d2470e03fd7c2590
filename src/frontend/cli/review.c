#include "frontend/cli/review.h"

#include "base/path.h"
#include "base/text.h"
#include "frontend/cli/cli.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static unsigned find_flag(const char *word)
{
    static const struct {
        const char *name;
        enum review_flag flag;
    } FLAGS[] = {
        {"--help", REVIEW_HELP},
        {"-h", REVIEW_HELP},
        {"--json", REVIEW_JSON},
        {"--patch", REVIEW_PATCH},
        {"--allow-protected", REVIEW_ALLOW_PROTECTED},
    };

    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        if (strcmp(word, FLAGS[i].name) == 0)
            return FLAGS[i].flag;
    return 0;
}

/* Sets the flags even on failure. */
static int parse(struct review *review, char **argv, unsigned takes)
{
    struct error *err = &review->error;
    const char *stray = NULL;
    bool has_flags = true;

    for (char **word = argv + 2; *word; word++) {
        unsigned flag = find_flag(*word) & (takes | REVIEW_HELP);
        bool is_flag = has_flags && (*word)[0] == '-';
        if (is_flag && strcmp(*word, "--") == 0)
            has_flags = false;
        else if (is_flag && flag)
            review->flags |= flag;
        else if (is_flag || !**word || (review->stage && !(takes & REVIEW_PATHS)))
            stray = stray ? stray : *word;
        else if (!review->stage)
            review->stage = *word;
        else if (strings_add(&review->paths, &review->store.arena, *word) < 0)
            return fail_memory(err);
    }
    if ((review->flags & REVIEW_HELP) || (review->stage && !stray))
        return 0;
    if (stray)
        error_set(err, E_USAGE, "unexpected word \"%s\"", stray);
    else
        error_set(err, E_USAGE, "no stage was named");
    return fail_hint(err, "see `pinfold %s --help`", argv[1]);
}

int review_main(char **argv, unsigned takes, const char *help, int (*act)(struct review *review))
{
    struct review review = {.store.dir = -1};
    int status = parse(&review, argv, takes);

    if (status == 0)
        status = review.flags & REVIEW_HELP ? cli_finish_output(puts(help) == EOF) : act(&review);
    if (status < 0)
        status = cli_refuse(&review.error, review.flags & REVIEW_JSON);
    scan_release(&review.scan);
    store_close(&review.store);
    return status;
}

int review_open(struct review *review, enum store_use use)
{
    struct error *err = &review->error;

    if (!getcwd(review->cwd, sizeof(review->cwd)))
        review->cwd[0] = '\0';
    umask(S_IRWXG | S_IRWXO);
    if (store_open(&review->store, review->stage, use, err) < 0 || file_override_modes(err) < 0 ||
        scan_stage(&review->scan, &review->store, err) < 0)
        return -1;
    return scan_check_complete(&review->scan, err);
}

void review_print_path(const struct review *review, const struct item *item, FILE *out)
{
    bool is_here = review->cwd[0] && review->cwd[1] && path_within(item->path, review->cwd);

    print_escaped(out, is_here ? path_below(item->path, review->cwd) : item->path);
    if (S_ISDIR(item->staged.mode ? item->staged.mode : item->host.mode))
        fputc('/', out);
}

static json_t *describe(mode_t mode, uint64_t size)
{
    if (!mode)
        return json_null();
    return json_pack("{ss ss sI}", "type", file_type_name(mode), "mode",
                     FORMAT(8, "%04o", mode & ALLPERMS), "size",
                     (json_int_t)(S_ISDIR(mode) ? 0 : size));
}

static json_t *item_to_json(const struct item *item)
{
    OWNED_JSON json_t *object =
        json_pack("{ss sb sb so so}", "change", change_kind_name(item_kind(item)), "protected",
                  item->is_protected, "conflict", item->is_conflict, "old",
                  describe((mode_t)item->host.mode, item->host.size), "new",
                  describe(file_safe_mode(&item->staged), item->staged.size));

    if (json_set_bytes(object, "path", item->path, strlen(item->path)) < 0)
        return NULL;
    return json_incref(object);
}

json_t *review_to_json(const struct review *review, bool (*wanted)(const struct item *item))
{
    OWNED_JSON json_t *list = json_array();

    for (size_t i = 0; i < review->scan.count; i++) {
        const struct item *item = review->scan.items[i];
        if (wanted(item) && json_array_append_new(list, item_to_json(item)) < 0)
            return NULL;
    }
    return json_incref(list);
}
