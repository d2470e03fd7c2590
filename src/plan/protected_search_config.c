/* What git's configuration names: other configuration, hooks, and programs. */
#include "plan/protected_search.h"

#include "workspace/git/commands.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_CONFIGS 32

struct configs {
    struct search *search;
    const char *top;      /* where git runs hooks and commands */
    struct strings files; /* the queue */
    size_t *hash_size;
};

/* Unless that would make a whole grant read-only, or report on a path outside all of them. */
static int add_found(struct search *search, const char *path, const struct resolution *found)
{
    struct planner *planner = search->planner;
    bool has_link = planner_crosses_writable_link(planner, found);
    bool is_writable = path_set_find(&planner->writable, found->wanted);

    if (resolution_is_missing(found) && is_writable)
        planner_remember(planner, &planner->plan->watch.missing, found->wanted);
    return (has_link || is_writable) && !path_set_has(&planner->write_grants, found->wanted)
               ? search_add_if_there(search, has_link ? path : found->wanted)
               : 0;
}

static int add_named(struct search *search, const char *base, const char *value)
{
    const char *path = planner_git_path(search->planner, base, value);
    struct resolution found;

    /* Another user's home is not looked up. */
    search->found->is_partial |= value[0] == '~' && value[1] && value[1] != '/';
    return planner_resolve(search->planner, path, &found) < 0 ? -1
                                                              : add_found(search, path, &found);
}

/* An alias often names a file that it only edits, such as .gitignore. */
static int add_word(struct configs *configs, const struct command_word *word, bool is_alias)
{
    struct planner *planner = configs->search->planner;
    struct resolution found;

    if (is_alias && !word->is_run && !strchr(word->text, '/'))
        return 0;
    const char *path = planner_git_path(planner, configs->top, word->text);
    if (planner_resolve(planner, path, &found) < 0)
        return -1;
    bool is_script = !found.cause && S_ISREG(found.node.mode) &&
                     (!is_alias || word->is_run || (found.node.mode & S_IXUSR));
    bool is_awaited = found.cause && word->is_run && !is_alias && strchr(word->text, '/') &&
                      !strpbrk(word->text, " $%*");
    return is_script || is_awaited ? add_found(configs->search, path, &found) : 0;
}

static int add_scripts(struct configs *configs, const char *command, bool is_alias)
{
    struct command_word word = {.is_run = !strchr(command, ' ')};

    /* Some, such as gpg.program, are one path and go through no shell. */
    text_format(word.text, sizeof(word.text), "%s", command);
    if (!word.is_run && add_word(configs, &word, is_alias) < 0)
        return -1;
    for (int pass = 0; pass < (strpbrk(command, "'\"") ? 2 : 1); pass++) {
        struct command_line line = {span_of(command), .obeys_quotes = pass == 0};
        while (command_line_next(&line, &word)) {
            /* A piece of a quoted name need not be a name. */
            word.is_run &= line.obeys_quotes || is_alias;
            if (add_word(configs, &word, is_alias) < 0)
                return -1;
        }
    }
    return 0;
}

static int search_setting(struct configs *configs, const char *directory,
                          const struct git_setting *setting)
{
    struct search *search = configs->search;
    struct planner *planner = search->planner;
    const char *command = git_setting_command(setting);
    bool is_hooks = git_setting_is(setting, "core", "hookspath");
    bool is_include =
        git_setting_is(setting, "include", "path") || git_setting_is(setting, "includeif", "path");
    struct span path = span_of(setting->value);

    span_take_prefix_nocase(&path, ":(optional)");
    if (setting->is_cut &&
        (command || is_hooks || is_include || git_setting_is(setting, "core", "worktree")))
        search->found->is_partial = true;
    if (command)
        return add_scripts(configs, command, strcmp(setting->section, "alias") == 0);
    if (is_include) {
        planner_remember(planner, &configs->files, planner_git_path(planner, directory, path.data));
        return add_named(search, directory, path.data);
    }
    if (is_hooks && (add_named(search, configs->top, path.data) < 0 ||
                     add_named(search, planner->plan->workspace, path.data) < 0))
        return -1;
    return 0;
}

/* Git takes the repository's format from its own `config` alone, and not from what it includes. */
static int search_config(struct configs *configs, const char *file, bool gives_format)
{
    struct search *search = configs->search;
    struct planner *planner = search->planner;
    SCOPED(arena_release) struct arena arena = {0};
    struct git_setting setting = {0};
    struct resolution found;
    struct span text;

    if (planner_resolve(planner, file, &found) < 0)
        return -1;
    /* GIT_CONFIG_GLOBAL is often /dev/null. */
    if (found.cause || !S_ISREG(found.node.mode))
        return 0;
    const char *directory =
        arena_format(planner->arena, "%.*s", (int)(path_name(file) - file), file);
    int cause = search_read(search, found.path, GIT_MAX_CONFIG, &arena, &text);
    if (cause < 0)
        return -1;
    /* The user's git cannot read it either, unless a command gives the permission back. */
    search->found->is_partial |=
        cause == EINVAL || (cause == EACCES && path_set_find(&planner->writable, found.path));
    /* Other readers of the same file take it for a string. */
    search->found->is_partial |= strlen(text.data) < text.size;
    while (git_config_next_or_cut(&text, &setting)) {
        if (gives_format && git_setting_is(&setting, "extensions", "objectformat") &&
            !setting.subsection[0])
            *configs->hash_size = strcmp(setting.value, "sha256") == 0 ? 32 : 20;
        if (search_setting(configs, directory, &setting) < 0)
            return -1;
    }
    search->found->is_partial |= setting.is_incomplete;
    return 0;
}

/* A linked worktree obeys the common configuration, with relative paths from its own top. */
int search_configs(struct search *search, const struct place *place, const char *common,
                   size_t *hash_size)
{
    struct planner *planner = search->planner;
    struct configs configs = {search, place->checkout ? place->checkout : place->path};
    struct strings *files = &configs.files;

    configs.hash_size = hash_size;
    planner_remember(planner, files, planner_join(planner, common, "config"));
    planner_remember(planner, files, planner_join(planner, place->path, "config.worktree"));
    planner_list_git_configs(planner, files);
    for (size_t i = 0; i < files->count && i < MAX_CONFIGS; i++)
        if (search_config(&configs, files->items[i], i == 0) < 0)
            return -1;
    search->found->is_partial |= files->count > MAX_CONFIGS;
    return 0;
}
