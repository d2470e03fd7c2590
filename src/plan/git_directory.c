/*
 * A linked worktree or a submodule keeps its git directory elsewhere, and names it in a .git file.
 * A command could have written that file, so the directory is granted only if it points back.
 */
#include "plan/protected_search.h"

#include "workspace/git/config.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int planner_follow_pointer(struct planner *planner, const char *directory, const char *name,
                           const char *prefix, struct resolution *found)
{
    const char *text;

    *found = (struct resolution){0};
    if (planner_read(planner, planner_join(planner, directory, name), &text) < 0)
        return -1;
    if (!text || !text_starts_with(text, prefix))
        return 0;
    text += strlen(prefix);
    /* To git, a line break before the end is a part of the path. */
    size_t length = strlen(text);
    while (length > 0 && strchr("\r\n", text[length - 1]))
        length--;
    text = arena_format(planner->arena, "%.*s", (int)length, text);
    return planner_resolve(planner, planner_join(planner, directory, text), found);
}

/* Through a link that a command could have made, any pointer could be made to fit. */
static bool leads_to(const struct planner *planner, const struct resolution *found,
                     const char *path)
{
    return found->path && !found->cause && path && !planner_crosses_writable_link(planner, found) &&
           strcmp(found->path, path) == 0;
}

/* COMMON/worktrees/NAME, whose "gitdir" names the .git file and whose "commondir" names COMMON. */
static int check_worktree(struct planner *planner, const char *own, struct resolution *granted)
{
    const char *dot_git = planner_join(planner, planner->checkout, ".git");
    struct resolution back;
    struct resolution common;

    if (planner_follow_pointer(planner, own, "gitdir", "", &back) < 0 ||
        planner_follow_pointer(planner, own, "commondir", "", &common) < 0)
        return -1;
    if (!leads_to(planner, &back, dot_git) || !common.path || common.cause)
        return 0;
    const char *worktrees = planner_join(planner, common.path, "worktrees");
    const char *expected = planner_join(planner, worktrees, path_name(own));
    struct listing listing;
    if (planner_list(planner, common.path, &listing) < 0)
        return -1;
    if (expected && strcmp(own, expected) == 0 &&
        listing_match_git(&listing) == GIT_DIRECTORY_COMPLETE)
        *granted = common;
    return 0;
}

int planner_find_checkout(struct planner *planner, const char *directory, struct resolution *found)
{
    struct git_setting setting = {0};
    const char *text;

    *found = (struct resolution){0};
    if (planner_read(planner, planner_join(planner, directory, "config"), &text) < 0)
        return -1;
    for (struct span rest = span_of(text ? text : ""); git_config_next(&rest, &setting);)
        if (git_setting_is(&setting, "core", "worktree") &&
            planner_resolve(planner, planner_join(planner, directory, setting.value), found) < 0)
            return -1;
    return 0;
}

static int check_submodule(struct planner *planner, const struct resolution *own,
                           struct resolution *granted)
{
    struct resolution back;
    struct listing listing;

    if (planner_find_checkout(planner, own->path, &back) < 0 ||
        planner_list(planner, own->path, &listing) < 0)
        return -1;
    if (leads_to(planner, &back, planner->checkout) &&
        listing_match_git(&listing) == GIT_DIRECTORY_COMPLETE)
        *granted = *own;
    return 0;
}

/* The checkout is the nearest directory, from the workspace up, that has a .git; or none. */
static int find_checkout(struct planner *planner)
{
    struct node node;

    for (const char *top = planner->plan->workspace; !top || top[1];
         top = planner_parent(planner, top)) {
        const char *dot_git = planner_join(planner, top, ".git");
        if (!dot_git)
            return fail_memory(planner->err);
        errno = planner->host->inspect(planner->host, dot_git, &node);
        if (errno == ENOENT || errno == EACCES || errno == ENAMETOOLONG)
            continue;
        planner->checkout = top;
        return errno ? fail_errno(planner->err, E_PATH_INACCESSIBLE, "cannot look at %s", dot_git)
                     : 0;
    }
    return 0;
}

/* All of the checkout is writable: a switch of branches would otherwise stop half-way. */
int plan_repository(struct planner *planner)
{
    struct resolution found;
    const char *why_not;

    if (!planner->policy->scratch && find_checkout(planner) < 0)
        return -1;
    const char *top = planner->checkout;
    if (!top && planner->policy->repository)
        planner_remember(planner, &planner->plan->warnings,
                         "--repository grants nothing: the workspace is in no git repository");
    if (!top || strcmp(top, planner->plan->workspace) == 0 || !planner->policy->repository)
        return 0;
    if (planner_check_breadth(planner, top, &why_not) < 0 ||
        planner_resolve(planner, top, &found) < 0 ||
        planner_check_directory(planner, "the repository", top, &found) < 0)
        return -1;
    /* Anybody could have put a .git there. */
    if (!why_not && (found.node.mode & S_IWOTH))
        why_not = "writable by every user";
    if (why_not) {
        error_set(planner->err, E_WORKSPACE_REFUSED,
                  "the repository's top, %s, is %s, which --repository does not grant", top,
                  why_not);
        return fail_hint(planner->err, "if you mean that, use --write %s", shell_quote(top).text);
    }
    return planner_grant_found(planner, &found, "granted by --repository");
}

static int note_git_directory(struct planner *planner, const struct resolution *own)
{
    struct resolution common;

    if (!path_set_find(&planner->shown, own->path))
        return 0;
    if (planner_follow_pointer(planner, own->path, "commondir", "", &common) < 0)
        return -1;
    if (!common.path || common.cause || !path_set_find(&planner->shown, common.path))
        common = *own;
    planner->git_directory = own->path;
    planner->common_directory = common.path;
    return planner_allow_sharing(planner, &common);
}

static int grant_git_directory(struct planner *planner, struct resolution own)
{
    struct resolution granted = {0};

    if (check_worktree(planner, own.path, &granted) < 0 ||
        (!granted.path && check_submodule(planner, &own, &granted) < 0))
        return -1;
    if (granted.path) {
        planner_add_links(planner, &own, "on the way to the git directory");
        return planner_grant_found(planner, &granted, "the workspace's git directory");
    }
    const char *warning =
        arena_format(planner->arena,
                     "git will not work: .git names %s, which does not point back to this "
                     "workspace; if it is yours, add --write %s",
                     own.path, shell_quote(own.path).text);
    planner_remember(planner, &planner->plan->warnings, warning);
    return 0;
}

int plan_git_directory(struct planner *planner)
{
    struct resolution own;

    path_set_reduce(&planner->shown);
    if (planner->checkout && !path_set_find(&planner->shown, planner->checkout))
        planner->plan->hidden_repository = planner->checkout;
    if (!planner->checkout || planner->plan->hidden_repository)
        return 0;
    if (planner_follow_pointer(planner, planner->checkout, ".git", "gitdir: ", &own) < 0)
        return -1;
    /* A grant of some other kind that happens to show the top does not bring more with it. */
    bool may_grant = own.path && (planner->policy->repository ||
                                  strcmp(planner->checkout, planner->plan->workspace) == 0);
    if (!own.path &&
        planner_resolve(planner, planner_join(planner, planner->checkout, ".git"), &own) < 0)
        return -1;
    if (own.cause || !S_ISDIR(own.node.mode))
        return 0;
    if (may_grant && !path_set_find(&planner->writable, own.path) &&
        grant_git_directory(planner, own) < 0)
        return -1;
    path_set_reduce(&planner->shown);
    return note_git_directory(planner, &own);
}
