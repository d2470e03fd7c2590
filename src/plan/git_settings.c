/*
 * The part of the user's git configuration that the sandbox gets: who they are, and what decides
 * the output of `git status`. Helpers, headers and URL rewrites, which hold credentials, stay out.
 */
#include "plan/planner.h"

#include "workspace/git/config.h"

#include <fnmatch.h>
#include <string.h>

#define REASON "git: the user's identity, without credentials"
#define MAX_INCLUDES 16

/* clang-format off */
static const char *const SHARED[] = {
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "init.defaultbranch", "safe.directory", "pull.rebase", "merge.conflictstyle",
    "advice.statushints", "core.autocrlf", "core.eol", "core.safecrlf", "core.filemode",
    "core.ignorecase", "core.quotepath", "status.branch", "status.relativepaths", "status.renames",
    "status.short", "status.showstash", "status.showuntrackedfiles", "diff.ignoresubmodules",
    "filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required", NULL,
};
/* clang-format on */

struct config_copy {
    struct planner *planner;
    struct strings files; /* that were read */
    const char *ignore_file;
    char text[16384];
};

static bool is_shared(const struct git_setting *setting)
{
    return names_contain(SHARED, FORMAT(sizeof(*setting), "%s.%s%s%s", setting->section,
                                        setting->subsection, setting->subsection[0] ? "." : "",
                                        setting->key));
}

/* Leaves out a setting that does not fit, rather than cut it. */
static void add_setting(struct config_copy *config, const struct git_setting *setting, size_t spare)
{
    char line[2 * sizeof(*setting)] = "";

    text_append(line, sizeof(line), setting->subsection[0] ? "[%s \"%s\"]" : "[%s%s]",
                setting->section, setting->subsection);
    text_append(line, sizeof(line), "\n\t%s = \"", setting->key);
    for (const char *next = setting->value; *next; next++)
        text_append(line, sizeof(line), "%s%c", strchr("\"\\\n", *next) ? "\\" : "",
                    *next == '\n' ? 'n' : *next);
    if (strlen(config->text) + strlen(line) + spare < sizeof(config->text))
        text_append(config->text, sizeof(config->text), "%s\"\n", line);
}

const char *planner_git_path(struct planner *planner, const char *directory, const char *value)
{
    const char *home = planner_home(planner);

    return home && text_starts_with(value, "~/") ? planner_join(planner, home, value + 2)
                                                 : planner_join(planner, directory, value);
}

static bool is_included(struct planner *planner, const struct git_setting *setting)
{
    struct span condition = span_of(setting->subsection);

    if (git_setting_is(setting, "include", "path"))
        return true;
    bool folds = span_take_prefix_nocase(&condition, "gitdir/i:");
    if (!git_setting_is(setting, "includeif", "path") ||
        !(folds || span_take_prefix_nocase(&condition, "gitdir:")))
        return false;
    const char *start = planner_git_path(planner, "*", condition.data);
    const char *pattern = start ? arena_format(planner->arena, "%s%s", start,
                                               start[strlen(start) - 1] == '/' ? "*" : "")
                                : NULL;
    const char *dot_git = planner_join(planner, planner->plan->workspace, ".git");
    return pattern && dot_git && fnmatch(pattern, dot_git, folds ? FNM_CASEFOLD : 0) == 0;
}

/* A file that a command could have written might name a secret as the list to be copied in. */
static int read_trusted(struct planner *planner, const char *path, struct resolution *found,
                        const char **text)
{
    *text = NULL;
    if (planner_resolve(planner, path, found) < 0)
        return -1;
    if (found->cause || path_set_find(&planner->denied, found->path) ||
        planner_find_escape(planner, found, found->path))
        return 0;
    return planner_read(planner, found->path, text);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_INCLUDES */
static int copy_settings(struct config_copy *config, const char *path)
{
    struct planner *planner = config->planner;
    struct git_setting setting = {0};
    struct resolution found;
    const char *text;

    if (read_trusted(planner, path, &found, &text) < 0)
        return -1;
    if (!text || config->files.count == MAX_INCLUDES || planner->out_of_memory)
        return 0;
    const char *directory =
        arena_format(planner->arena, "%.*s", (int)(path_name(path) - path), path);
    planner_remember(planner, &config->files, found.path);
    bool is_trusted = !path_set_find(&planner->writable, found.path);
    for (struct span rest = span_of(text); git_config_next(&rest, &setting);) {
        if (is_shared(&setting))
            add_setting(config, &setting, 256);
        if (is_trusted && git_setting_is(&setting, "core", "excludesfile"))
            config->ignore_file =
                planner_git_path(planner, planner->plan->workspace, setting.value);
        if (is_trusted && is_included(planner, &setting) &&
            copy_settings(config, planner_git_path(planner, directory, setting.value)) < 0)
            return -1;
    }
    return 0;
}

static const char *in_config_home(struct planner *planner, const char *name)
{
    const char *config = planner_callers_path(planner, "XDG_CONFIG_HOME");

    return planner_join(
        planner, config ? config : planner_join(planner, planner_home(planner), ".config"), name);
}

void planner_list_git_configs(struct planner *planner, struct strings *files)
{
    const char *home = planner_home(planner);
    const char *global = planner_callers_path(planner, "GIT_CONFIG_GLOBAL");

    planner_remember(planner, files, "/etc/gitconfig");
    if (global) {
        planner_remember(planner, files, global);
    } else if (home) {
        planner_remember(planner, files, in_config_home(planner, "git/config"));
        planner_remember(planner, files, planner_join(planner, home, ".gitconfig"));
    }
}

static int copy_ignore_file(struct config_copy *config)
{
    struct resolution found;
    const char *text = NULL;

    if (config->ignore_file &&
        read_trusted(config->planner, config->ignore_file, &found, &text) < 0)
        return -1;
    if (!text)
        return 0;
    const char *copy = planner_own_path(config->planner, "gitignore");
    struct git_setting setting = {.section = "core", .key = "excludesfile"};
    if (!copy)
        return fail_memory(config->planner->err);
    text_append(setting.value, sizeof(setting.value), "%s", copy);
    add_setting(config, &setting, 0);
    planner_add(config->planner,
                (struct entry){ENTRY_FILE, copy, "git: the user's list to ignore", .text = text});
    return 0;
}

/* By a grant of the policy's own. */
static bool is_granted(const struct planner *planner, const char *path)
{
    for (size_t i = 0; i < planner->grant_count; i++)
        if (path_within(path, planner->grants[i].found.path))
            return true;
    return false;
}

/* Git gives up at a file that exists and cannot be read, so it is pointed at others. */
static void redirect(struct planner *planner, const char *text)
{
    const char *copy = text[0] ? planner_own_path(planner, "gitconfig") : "/dev/null";
    bool has_real_home = path_set_find(&planner->shown, planner->plan->home);

    if (text[0])
        planner_add(planner, (struct entry){ENTRY_FILE, copy, REASON, .text = text});
    planner_remember(planner, &planner->settings,
                     copy ? arena_format(planner->arena, "GIT_CONFIG_SYSTEM=%s", copy) : NULL);
    if (has_real_home && !is_granted(planner, planner->plan->home))
        planner_remember(planner, &planner->settings, "GIT_CONFIG_GLOBAL=/dev/null");
}

int plan_git_settings(struct planner *planner)
{
    struct config_copy config = {planner, .text = ""};
    struct strings files = {0};

    if (!planner->policy->baseline && !planner->policy->read_host)
        return 0;
    config.ignore_file = in_config_home(planner, "git/ignore");
    planner_list_git_configs(planner, &files);
    for (size_t i = 0; i < files.count; i++)
        if (copy_settings(&config, files.items[i]) < 0)
            return -1;
    if (copy_ignore_file(&config) < 0)
        return -1;
    const char *text = arena_copy(planner->arena, config.text);
    if (!text)
        return fail_memory(planner->err);
    if (!planner->plan->abilities.own_root)
        redirect(planner, text);
    /* As the system's file, so that the home stays empty and `git config --global` works. */
    if (text[0] && planner->plan->abilities.own_root &&
        !path_set_find(&planner->shown, "/etc/gitconfig") &&
        planner_override(planner, "/etc/gitconfig", text, REASON) < 0)
        return -1;
    for (size_t i = 0; i < config.files.count; i++) {
        const char *file = config.files.items[i];
        if (path_set_find(&planner->shown, file) && !is_granted(planner, file) &&
            planner_override(planner, file, text, REASON) < 0)
            return -1;
    }
    return 0;
}
