/*
 * The unit is a key with all its values. None of the command's text is copied: the host's lines for
 * a key are cut, and the checked values are written anew at the end. The result is then parsed
 * again, and counts only if it holds exactly the settings that were meant.
 */
#include "workspace/git/config_merge.h"

#include "base/path_set.h"
#include "workspace/git/config.h"
#include "workspace/git/harmless.h"

#include <stdlib.h>
#include <string.h>

#define NO_MEMORY "out of memory"
/* Each setting holds its section's name, so a small file could otherwise take much memory. */
#define MAX_SETTINGS 10000

struct item {
    struct git_name name;
    const char *full_name;
    const char *value;
    const char *last_byte; /* in the text */
    enum git_config_side side;
    bool is_changed; /* the host's is to be cut; the command's, to be added */
};

struct items {
    struct item *items;
    size_t count;
};

/* One side's values for one key. */
struct values {
    struct item **items;
    size_t count;
};

struct merger {
    struct arena *arena;
    struct git_merge *merge;
    struct items sides[GIT_CONFIG_SIDES];
    struct strings first_urls;    /* that the command was given; sorted, like the next two */
    struct strings remotes;       /* that end up with a URL */
    struct strings known_remotes; /* those of them whose URL is one of the first */
    bool has_changes;
    bool out_of_memory;
};

static const char *parse(struct span text, enum git_config_side side, struct arena *arena,
                         struct items *list)
{
    struct git_setting setting = {0};

    while (git_config_next(&text, &setting)) {
        struct item item = {{arena_copy(arena, setting.section),
                             arena_copy(arena, setting.subsection), arena_copy(arena, setting.key)},
                            arena_format(arena, "%s.%s%s%s", setting.section, setting.subsection,
                                         setting.subsection[0] ? "." : "", setting.key),
                            arena_copy(arena, setting.value),
                            text.data - 1,
                            side};
        if (list->count == MAX_SETTINGS)
            return "there are too many settings";
        if (!item.name.section || !item.name.subsection || !item.name.key || !item.full_name ||
            !item.value || ARENA_APPEND(arena, list->items, list->count, item) < 0)
            return NO_MEMORY;
    }
    return setting.is_incomplete ? "the file is malformed, or a setting is too long" : NULL;
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left;
    const struct item *b = *(struct item *const *)right;
    int order = strcmp(a->full_name, b->full_name);

    if (order == 0)
        order = (int)a->side - (int)b->side;
    return order ? order : (a > b) - (a < b);
}

static bool values_equal(struct values left, struct values right)
{
    for (size_t i = 0; i < left.count && i < right.count; i++)
        if (strcmp(left.items[i]->value, right.items[i]->value) != 0)
            return false;
    return left.count == right.count;
}

static void note(struct merger *merger, struct strings *list, const char *text)
{
    merger->out_of_memory |= strings_add(list, merger->arena, text) < 0;
}

/* Whether the user's next fetch or push could go where it would not have, or run planted hooks. */
static bool redirects(const struct merger *merger, const struct item *key, struct values before,
                      struct values after)
{
    const char *value = after.count > 0 ? after.items[after.count - 1]->value : "";
    const char *path = git_url_path(value);

    if (git_name_is_url(&key->name))
        return before.count > 0 || after.count != 1 ||
               (path && !merger->merge->trusts_path(merger->merge->context, path));
    return strcmp(key->name.key, "remote") == 0 && before.count > 0 && after.count > 0 &&
           strcmp(value, ".") != 0 && !path_set_has(&merger->known_remotes, value);
}

static bool is_harmless(const struct merger *merger, const struct item *key, struct values before,
                        struct values after)
{
    for (size_t i = 0; i < after.count; i++)
        if (!git_setting_is_harmless(&after.items[i]->name, after.items[i]->value,
                                     &merger->remotes))
            return false;
    return (after.count > 0 || git_setting_is_harmless(&key->name, NULL, &merger->remotes)) &&
           !redirects(merger, key, before, after);
}

/* Returns the values that the key ends up with. */
static struct values merge_key(struct merger *merger, const struct item *key,
                               const struct values values[GIT_CONFIG_SIDES])
{
    struct values wanted = values[GIT_CONFIG_COMMAND];
    struct values host = values[GIT_CONFIG_HOST];

    if (values_equal(wanted, values[GIT_CONFIG_BASE]) || values_equal(wanted, host))
        return host;
    bool is_allowed = is_harmless(merger, key, values[GIT_CONFIG_BASE], wanted);
    if (!is_allowed || !values_equal(host, values[GIT_CONFIG_BASE])) {
        note(merger, is_allowed ? &merger->merge->outdated : &merger->merge->refused,
             key->full_name);
        return host;
    }
    for (size_t i = 0; i < host.count; i++)
        host.items[i]->is_changed = true;
    for (size_t i = 0; i < wanted.count; i++)
        wanted.items[i]->is_changed = true;
    merger->has_changes = true;
    if (git_name_is_url(&key->name))
        note(merger, &merger->merge->urls,
             arena_format(merger->arena, "%s to %s", key->full_name, wanted.items[0]->value));
    return wanted;
}

static void merge_keys(struct merger *merger, struct values all, bool urls)
{
    for (size_t next = 0; next < all.count;) {
        const struct item *key = all.items[next];
        struct values values[GIT_CONFIG_SIDES] = {0};
        for (; next < all.count && strcmp(all.items[next]->full_name, key->full_name) == 0;
             next++) {
            struct values *own = &values[all.items[next]->side];
            *own = (struct values){own->count > 0 ? own->items : &all.items[next], own->count + 1};
        }
        if (git_name_is_url(&key->name) != urls)
            continue;
        struct values kept = merge_key(merger, key, values);
        if (urls && kept.count > 0)
            note(merger, &merger->remotes, key->name.subsection);
        if (urls && kept.count > 0 && path_set_has(&merger->first_urls, kept.items[0]->value))
            note(merger, &merger->known_remotes, key->name.subsection);
    }
}

/* URLs come first, since they decide which remotes other keys may name. */
static void decide(struct merger *merger)
{
    const struct items *base = &merger->sides[GIT_CONFIG_BASE];
    struct values all = {0};

    for (size_t side = 0; side < GIT_CONFIG_SIDES; side++)
        for (size_t i = 0; i < merger->sides[side].count; i++)
            /* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
            if (ARENA_APPEND(merger->arena, all.items, all.count, &merger->sides[side].items[i]))
                merger->out_of_memory = true;
    if (all.count > 0)
        qsort((void *)all.items, all.count, sizeof(struct item *), compare_items);
    for (size_t i = 0; i < base->count; i++)
        if (git_name_is_url(&base->items[i].name))
            note(merger, &merger->first_urls, base->items[i].value);
    path_set_sort(&merger->first_urls);
    merge_keys(merger, all, true);
    path_set_sort(&merger->known_remotes);
    path_set_sort(&merger->remotes);
    merge_keys(merger, all, false);
}

static bool share_section(const struct item *left, const struct item *right)
{
    return left && right && strcmp(left->name.section, right->name.section) == 0 &&
           strcmp(left->name.subsection, right->name.subsection) == 0;
}

static const char *line_start(const char *text, const char *byte)
{
    const char *newline = memrchr(text, '\n', (size_t)(byte - text));

    return newline ? newline + 1 : text;
}

/* Copies the host's text to `out`, without the changed lines and the headers that they empty. */
static char *write_kept(char *out, struct span text, const struct items *host)
{
    const char *from = text.data;
    const char *end = text.data + text.size;
    char *start = out;

    for (size_t i = 0; i < host->count; i++) {
        const struct item *item = &host->items[i];
        if (!item->is_changed || item->last_byte < from)
            continue;
        out = mempcpy(out, from, (size_t)(line_start(from, item->last_byte) - from));
        from = memchr(item->last_byte, '\n', (size_t)(end - item->last_byte));
        from = from ? from + 1 : end;
        if (out - start > 2 && out[-2] == ']' && *line_start(start, out - 1) == '[' &&
            !share_section(item, i + 1 < host->count ? item + 1 : NULL))
            out = start + (line_start(start, out - 1) - start);
    }
    out = mempcpy(out, from, (size_t)(end - from));
    return out > start && out[-1] != '\n' ? stpcpy(out, "\n") : out;
}

static char *write_item(char *out, const struct item *item, const struct item *previous)
{
    if (!share_section(item, previous)) {
        out = stpcpy(stpcpy(out, "["), item->name.section);
        if (item->name.subsection[0])
            out = stpcpy(stpcpy(stpcpy(out, " \""), item->name.subsection), "\"");
        out = stpcpy(out, "]\n");
    }
    const char *quote = strpbrk(item->value, " \t#;") ? "\"" : "";
    out = stpcpy(stpcpy(stpcpy(stpcpy(out, "\t"), item->name.key), " = "), quote);
    for (const char *next = item->value; *next; next++) {
        if (strchr("\"\\\n", *next))
            *out++ = '\\';
        *out++ = (char)(*next == '\n' ? 'n' : *next);
    }
    return stpcpy(stpcpy(out, quote), "\n");
}

static struct span write_text(struct merger *merger, struct span host)
{
    const struct items *command = &merger->sides[GIT_CONFIG_COMMAND];
    const struct item *previous = NULL;
    size_t size = host.size + 2;

    for (size_t i = 0; i < command->count; i++)
        size += strlen(command->items[i].full_name) + 2 * strlen(command->items[i].value) + 16;
    char *text = arena_alloc(merger->arena, size, 1);
    if (!text)
        return (struct span){0};
    char *out = write_kept(text, host, &merger->sides[GIT_CONFIG_HOST]);
    for (size_t i = 0; i < command->count; i++) {
        if (command->items[i].is_changed) {
            out = write_item(out, &command->items[i], previous);
            previous = &command->items[i];
        }
    }
    return (struct span){text, (size_t)(out - text)};
}

/* Takes from the front of `found` those of `meant` that are changed, or those that are not. */
static bool take_same(struct items *found, const struct items *meant, bool changed)
{
    for (size_t i = 0; i < meant->count; i++) {
        const struct item *item = &meant->items[i];
        if (item->is_changed != changed)
            continue;
        if (found->count == 0 || strcmp(found->items->full_name, item->full_name) != 0 ||
            strcmp(found->items->value, item->value) != 0)
            return false;
        *found = (struct items){found->items + 1, found->count - 1};
    }
    return true;
}

const char *git_config_merge(const struct span texts[GIT_CONFIG_SIDES], struct arena *arena,
                             struct git_merge *merge)
{
    struct merger merger = {arena, merge};
    struct items found = {0};
    const char *problem;

    for (enum git_config_side side = 0; side < GIT_CONFIG_SIDES; side++)
        if ((problem = parse(texts[side], side, arena, &merger.sides[side])))
            return problem;
    decide(&merger);
    if (merger.out_of_memory || !merger.has_changes)
        return merger.out_of_memory ? NO_MEMORY : NULL;
    struct span text = write_text(&merger, texts[GIT_CONFIG_HOST]);
    if (!text.data)
        return NO_MEMORY;
    if (parse(text, GIT_CONFIG_HOST, arena, &found) ||
        !take_same(&found, &merger.sides[GIT_CONFIG_HOST], false) ||
        !take_same(&found, &merger.sides[GIT_CONFIG_COMMAND], true) || found.count > 0)
        return "the file cannot be edited line by line";
    merge->text = text;
    return NULL;
}
