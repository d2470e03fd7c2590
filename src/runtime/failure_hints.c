#include "runtime/failure_hints.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define SEPARATORS " \t\n'\";&|()"
#define MAX_WORDS 1000
#define EXIT_GIT_FATAL 128

/* The command's words, with those of a script that is one of its arguments. */
static struct strings list_words(const struct strings *argv, struct arena *arena)
{
    struct strings words = {0};

    for (size_t i = 0; i < argv->count; i++) {
        char *rest = arena_copy(arena, argv->items[i]);
        bool is_script = i > 0 && strcmp(argv->items[i - 1], "-c") == 0;
        for (char *word;
             words.count < MAX_WORDS && (word = strsep(&rest, is_script ? SEPARATORS : ""));)
            if (word[0] && strings_add(&words, arena, word) < 0)
                return words;
    }
    return words;
}

static bool has_said(const struct result *result, const char *text)
{
    const struct capture *said = &result->output[STREAM_ERR];

    return said->size > 0 && memmem(said->data, said->size, text, strlen(text));
}

/* What the policy itself protects is no surprise, and --unprotect does not lift it. */
static bool is_default_protection(const struct entry *entry)
{
    return entry->kind == ENTRY_PROTECT && entry->in_host_tree &&
           !strstr(entry->reason, "--protect");
}

/* The path to unprotect so that the clean `path` can be removed; or NULL. */
static const char *find_obstacle(const struct plan *plan, const char *path)
{
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++) {
        if (is_default_protection(entry) && path_within(path, entry->target))
            return entry->target;
        if (is_default_protection(entry) && path_within(entry->target, path) &&
            !path_within(plan->workspace, path))
            return path;
    }
    return NULL;
}

static const char *find_in_words(const struct plan *plan, const struct strings *words,
                                 struct arena *arena)
{
    static const char *const REMOVERS[] = {"rm", "rmdir", "mv", "unlink", NULL};
    bool removes = false;

    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        char *path =
            removes ? arena_format(arena, "%s/%s", word[0] == '/' ? "" : plan->cwd, word) : NULL;
        removes |= names_contain(REMOVERS, path_name(word));
        if (!path)
            continue;
        path_clean(path);
        const char *obstacle = find_obstacle(plan, path);
        if (obstacle)
            return obstacle;
    }
    return NULL;
}

/* A recursive removal takes all of a repository but its protected files. */
static const char *find_emptied_repository(const struct plan *plan, struct arena *arena)
{
    const struct strings *directories = &plan->watch.git_directories;

    for (size_t i = 0; i < directories->count; i++) {
        const char *directory = directories->items[i];
        if (access(FORMAT(PATH_MAX + 8, "%s/HEAD", directory), F_OK) == 0 || errno != ENOENT)
            continue;
        char *top = arena_copy(arena, directory);
        if (top && strcmp(path_name(top), ".git") == 0)
            path_cut_name(top);
        if (top && find_obstacle(plan, top))
            return top;
    }
    return NULL;
}

static const char *find_in_messages(const struct plan *plan, const struct result *result)
{
    if (!has_said(result, "Read-only file system") && !has_said(result, "resource busy"))
        return NULL;
    for (const struct entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if (is_default_protection(entry) && path_within(entry->target, plan->cwd) &&
            has_said(result, path_below(entry->target, plan->cwd)))
            return entry->target;
    return NULL;
}

static bool has_git_failed(const struct result *result, const struct strings *words)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(path_name(words->items[i]), "git") == 0)
            return true;
    return result->exit_code == EXIT_GIT_FATAL || has_said(result, "ot a git repository");
}

static void warn(struct plan *plan, const char *text)
{
    (void)!strings_add(&plan->warnings, &plan->arena, text);
}

void hint_for_failure(struct plan *plan, const struct result *result, const struct strings *argv)
{
    SCOPED(arena_release) struct arena arena = {0};

    if (result->status != STATUS_NONZERO)
        return;
    struct strings words = list_words(argv, &arena);
    if (plan->hidden_repository && has_git_failed(result, &words))
        warn(plan,
             arena_format(&plan->arena,
                          "git cannot see the repository at %s; to grant it, add --repository",
                          plan->hidden_repository));
    const char *path = find_in_words(plan, &words, &arena);
    path = path ? path : find_emptied_repository(plan, &arena);
    path = path ? path : find_in_messages(plan, result);
    if (path)
        warn(plan, arena_format(&plan->arena,
                                "%s is protected, or holds a protected path; if the command had to "
                                "change or remove it, add --unprotect %s",
                                path, shell_quote(path).text));
}
