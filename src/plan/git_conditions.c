/*
 * The conditions of includeIf (git-config(1)). They are decided here, and not by the sandbox's git,
 * so that the command learns nothing of the identities that the user has for other projects.
 */
#include "plan/planner.h"

#include "workspace/git/config.h"

#include <fnmatch.h>
#include <string.h>

/* As git's wildmatch does for paths: only "**", as a whole component, crosses a slash. */
static bool matches(const char *pattern, const char *text, int flags)
{
    const char *after_stars = NULL;
    const char *retry = NULL;

    while (pattern || text) {
        int wanted = pattern ? (int)strcspn(pattern, "/") : 0;
        int length = text ? (int)strcspn(text, "/") : 0;
        if (pattern && text && strcmp(pattern, "**") == 0)
            return true;
        if (pattern && text_starts_with(pattern, "**/")) {
            after_stars = pattern += 3;
            retry = text;
        } else if (pattern && text &&
                   fnmatch(FORMAT(PATH_MAX, "%.*s", wanted, pattern),
                           FORMAT(PATH_MAX, "%.*s", length, text), flags) == 0) {
            pattern = pattern[wanted] ? pattern + wanted + 1 : NULL;
            text = text[length] ? text + length + 1 : NULL;
        } else if (retry && (retry = strchr(retry, '/'))) {
            pattern = after_stars;
            text = ++retry;
        } else {
            return false;
        }
    }
    return true;
}

static bool matches_below(const char *pattern, const char *text, int flags)
{
    bool is_tree = pattern[0] && pattern[strlen(pattern) - 1] == '/';

    return matches(FORMAT(2 * PATH_MAX, "%s%s", pattern, is_tree ? "**" : ""), text, flags);
}

/* Git tries the real path, and then the one by which the shell came to the directory. */
static int test_directory(struct planner *planner, const char *pattern, const char *directory,
                          const char *own, int flags, bool *holds)
{
    const char *shells = planner_callers_path(planner, "PWD");
    const char *base = text_starts_with(pattern, "~/")   ? planner_home(planner)
                       : text_starts_with(pattern, "./") ? directory
                                                         : NULL;
    struct resolution found;

    if (base && planner_resolve(planner, base, &found) < 0)
        return -1;
    pattern = base ? planner_join(planner, found.wanted, pattern + 2)
                   : planner_join(planner, "**", pattern);
    if (!pattern)
        return fail_memory(planner->err);
    *holds = matches_below(pattern, own, flags);
    if (*holds || !shells)
        return 0;
    const char *named = planner_join(planner, shells, ".git");
    if (planner_resolve(planner, named, &found) < 0)
        return -1;
    *holds = strcmp(found.wanted, own) == 0 && matches_below(pattern, named, flags);
    return 0;
}

static int test_branch(struct planner *planner, const char *pattern, const char *own, bool *holds)
{
    const char *text;

    if (planner_read(planner, planner_join(planner, own, "HEAD"), &text) < 0)
        return -1;
    struct span rest = span_of(text ? text : "");
    if (span_take_prefix_nocase(&rest, "ref: refs/heads/"))
        *holds = matches_below(
            pattern, FORMAT(PATH_MAX, "%.*s", (int)strcspn(rest.data, "\r\n"), rest.data), 0);
    return 0;
}

int planner_test_condition(struct planner *planner, const char *condition, const char *directory,
                           const char *own, const struct strings *urls, bool *holds)
{
    const char *pattern = condition + strcspn(condition, ":") + 1;

    *holds = false;
    if (text_starts_with(condition, "gitdir:"))
        return test_directory(planner, pattern, directory, own, 0, holds);
    if (text_starts_with(condition, "gitdir/i:"))
        return test_directory(planner, pattern, directory, own, FNM_CASEFOLD, holds);
    if (text_starts_with(condition, "onbranch:"))
        return test_branch(planner, pattern, own, holds);
    if (text_starts_with(condition, "hasconfig:remote.*.url:"))
        for (size_t i = 0; i < urls->count; i++)
            *holds |= matches(strchr(pattern, ':') + 1, urls->items[i], 0);
    return 0;
}

int planner_list_remotes(struct planner *planner, const char *own, struct strings *urls)
{
    struct git_setting setting = {0};
    struct resolution common;
    const char *text;

    if (planner_follow_pointer(planner, own, "commondir", "", &common) < 0 ||
        planner_read(planner, planner_join(planner, common.path ? common.wanted : own, "config"),
                     &text) < 0)
        return -1;
    for (struct span rest = span_of(text ? text : ""); git_config_next(&rest, &setting);)
        if (git_setting_is(&setting, "remote", "url"))
            planner_remember(planner, urls, arena_copy(planner->arena, setting.value));
    return 0;
}
