/*
 * No key here names a program or a file for git to obey. Values are checked too: some could name a
 * program, and git refuses to do anything at all over a value that it cannot parse.
 */
#include "workspace/git/harmless.h"

#include "base/buffer.h"
#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"

#include <string.h>

#define DIGITS "0123456789"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS
#define BOOLEAN "true false yes no on off 1 0"
#define MAX_LENGTH 1000

enum value_kind {
    WORD,
    NUMBER,
    LINE,
    TEXT,
    REF,
    REFSPEC,
    REMOTE,
    URL
};

/* clang-format off */
static const struct rule {
    const char *name; /* with "*" for the subsection */
    enum value_kind kind;
    const char *words;
} RULES[] = {
    {"remote.*.url", URL}, {"remote.*.fetch", REFSPEC}, {"remote.*.prune", WORD, BOOLEAN},
    {"remote.*.tagopt", WORD, "--tags --no-tags"},
    {"branch.*.remote", REMOTE}, {"branch.*.merge", REF},
    {"branch.*.rebase", WORD, BOOLEAN " merges"}, {"branch.*.description", TEXT},
    {"branch.*.vscode-merge-base", REF}, {"branch.*.gh-merge-base", REF},
    {"user.name", LINE}, {"user.email", LINE}, {"author.name", LINE}, {"author.email", LINE},
    {"committer.name", LINE}, {"committer.email", LINE}, {"init.defaultbranch", REF},
    {"core.autocrlf", WORD, BOOLEAN " input"}, {"core.eol", WORD, "lf crlf native"},
    {"core.safecrlf", WORD, BOOLEAN " warn"}, {"core.filemode", WORD, BOOLEAN},
    {"core.quotepath", WORD, BOOLEAN}, {"color.ui", WORD, BOOLEAN " auto always never"},
    {"pull.rebase", WORD, BOOLEAN " merges"}, {"pull.ff", WORD, BOOLEAN " only"},
    {"push.default", WORD, "nothing current upstream simple"},
    {"push.autosetupremote", WORD, BOOLEAN}, {"fetch.prune", WORD, BOOLEAN},
    {"merge.ff", WORD, BOOLEAN " only"}, {"merge.conflictstyle", WORD, "merge diff3 zdiff3"},
    {"rebase.autosquash", WORD, BOOLEAN}, {"rebase.autostash", WORD, BOOLEAN},
    {"rerere.enabled", WORD, BOOLEAN}, {"diff.renames", WORD, BOOLEAN " copies"},
    {"diff.algorithm", WORD, "default myers minimal patience histogram"},
    {"status.short", WORD, BOOLEAN}, {"status.branch", WORD, BOOLEAN},
    {"advice.detachedhead", WORD, BOOLEAN}, {"advice.statushints", WORD, BOOLEAN},
    {"gc.auto", NUMBER}, {"lfs.repositoryformatversion", WORD, "0"},
};
/* clang-format on */

static const struct rule *find_rule(const struct git_name *name)
{
    const char *text =
        FORMAT(256, "%s.%s%s", name->section, name->subsection[0] ? "*." : "", name->key);

    for (size_t i = 0; i < COUNT_OF(RULES) && !strchr(name->key, '.'); i++)
        if (strcmp(RULES[i].name, text) == 0)
            return &RULES[i];
    return NULL;
}

static bool is_text(const char *text, const char *controls)
{
    size_t left = strlen(text);
    uint32_t character;

    if (left > MAX_LENGTH)
        return false;
    for (size_t size; left > 0; text += size, left -= size)
        if (!(size = character_decode(text, left, &character)) ||
            (steers_display(character) && !strchr(controls, *text)))
            return false;
    return true;
}

/* As git-check-ref-format(1) has it, and never to be taken for an option. */
static bool is_ref(const char *text)
{
    const char *wrapped = FORMAT(MAX_LENGTH + 3, "/%s/", text);

    return is_text(text, "") && text[0] != '-' && !strpbrk(text, " ~^:?*[\\\"") &&
           !strstr(text, "..") && !strstr(text, "@{") && !strstr(wrapped, "//") &&
           !strstr(wrapped, "/.") && !strstr(wrapped, "./") && !strstr(wrapped, ".lock/");
}

/* Any other could have a fetch overwrite the user's own branches, or another remote's. */
static bool is_own_refspec(const char *text, const char *remote)
{
    struct span rest = span_of(text + (text[0] == '+'));

    span_take_prefix_nocase(&rest, "refs/heads/");
    struct span branch = span_take_until(&rest, ":");
    const char *name = FORMAT(MAX_LENGTH + 1, "%.*s", (int)branch.size, branch.data);
    return (strcmp(name, "*") == 0 || is_ref(name)) &&
           strcmp(text + (text[0] == '+'),
                  FORMAT(4 * MAX_LENGTH, "refs/heads/%s:refs/remotes/%s/%s", name, remote, name)) ==
               0;
}

/* Git runs a helper for "NAME::" and for any other scheme, and old ones hand ssh an option. */
static bool is_plain_url(const char *text)
{
    static const char *const SCHEMES[] = {"https", "http", "ssh", "git", "file", NULL};
    const char *end = strstr(text, "://");

    if (end && !names_contain(SCHEMES, FORMAT(16, "%.*s", (int)(end - text), text)))
        return false;
    if (text_starts_with(text, "file://") && !text_starts_with(text, "file:///"))
        return false;
    return text[0] && text[0] != '-' && text[0] != '~' &&
           span_has_only(span_of(text), ALPHANUMERIC "-._~/:@+") && !strstr(text, "::") &&
           !strstr(text, "//-") && !strstr(text, "@-") && !strstr(text, ":-");
}

static bool is_value(const struct rule *rule, const struct git_name *name, const char *value,
                     const struct strings *remotes)
{
    switch (rule->kind) {
    case WORD:
        return !strchr(value, ' ') &&
               strstr(FORMAT(128, " %s ", rule->words), FORMAT(MAX_LENGTH + 3, " %s ", value));
    case NUMBER:
        return value[0] && strlen(value) < 8 && span_has_only(span_of(value), DIGITS) &&
               (value[0] != '0' || !value[1]);
    case LINE:
        return value[0] && is_text(value, "");
    case TEXT:
        return true;
    case REF:
        return is_ref(value);
    case REFSPEC:
        return is_own_refspec(value, name->subsection);
    case REMOTE:
        /* Git takes any other name for a path, and a push runs the hooks that are there. */
        return strcmp(value, ".") == 0 || path_set_has(remotes, value);
    case URL:
        return is_plain_url(value);
    }
    return false;
}

/* As url_is_local_not_ssh in git's connect.c has it. */
const char *git_url_path(const char *url)
{
    if (text_starts_with(url, "file://"))
        return url + strlen("file://");
    return url[strcspn(url, ":/")] == ':' ? NULL : url;
}

bool git_name_is_url(const struct git_name *name)
{
    const struct rule *rule = find_rule(name);

    return rule && rule->kind == URL;
}

bool git_setting_is_harmless(const struct git_name *name, const char *value,
                             const struct strings *remotes)
{
    const struct rule *rule = find_rule(name);

    /* Git takes the name of a remote that has gone for a path, which a command can make. */
    if (!rule || !value)
        return rule && !(text_starts_with(rule->name, "remote.") && rule->kind != WORD);
    if (name->subsection[0] && !is_ref(name->subsection))
        return false;
    if (text_starts_with(rule->name, "remote.*") && rule->kind != URL &&
        !path_set_has(remotes, name->subsection))
        return false;
    return is_text(value, "\n\t") && is_value(rule, name, value, remotes);
}
