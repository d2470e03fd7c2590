#include "workspace/git/commands.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* clang-format off */
/* Keys in any section, so that one which a later git or git-lfs adds is likely to be here. */
static const char *const COMMAND_KEYS[] = {
    "fsmonitor", "clean", "smudge", "process", "textconv", "external", "driver", "difffilter",
    "editor", "pager", "askpass", "helper", "program", "browser", "gitproxy", "tunnel",
    "uploadpack", "receivepack", "packobjectshook", "recentobjectshook", "httpd", "smtpserver",
    NULL,
};
static const char *const SECTIONS_WITH_PROGRAM_PATHS[] = {
    "difftool", "mergetool", "browser", "man", "lfs", NULL,
};
static const char *const INTERPRETERS[] = {
    "sh", "bash", "dash", "zsh", "ksh", "fish", ".", "source", "exec", "env", "python", "python3",
    "perl", "ruby", "node", "php", "lua", "then", "else", "do", NULL,
};
const char *const GIT_OPERATION_FILES[] = {
    "rebase-merge/git-rebase-todo", "rebase-merge/strategy", "sequencer/opts", NULL,
};
/* clang-format on */

#define SEPARATORS " \t\n;&|()<>`={}"

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

const char *git_setting_command(const struct git_setting *setting)
{
    const char *key = setting->key;
    bool is_shell = setting->value[0] == '!';

    if (strcmp(setting->section, "alias") == 0 || git_setting_is(setting, "submodule", "update"))
        return is_shell ? setting->value + 1 : NULL;
    if (git_setting_is(setting, "remote", "url") && text_starts_with(setting->value, "ext::"))
        return setting->value + strlen("ext::");
    bool is_command =
        names_contain(COMMAND_KEYS, key) || ends_with(key, "command") || ends_with(key, "cmd") ||
        strcmp(setting->section, "pager") == 0 ||
        (strcmp(key, "path") == 0 && names_contain(SECTIONS_WITH_PROGRAM_PATHS, setting->section));
    return is_command ? setting->value + is_shell : NULL;
}

static bool is_separator(const struct command_line *line, char byte)
{
    return strchr(line->obeys_quotes ? SEPARATORS : SEPARATORS "'\"", byte);
}

static void take_word(struct command_line *line, struct command_word *word)
{
    struct span *rest = &line->rest;
    size_t length = 0;
    char quote = 0;

    while (rest->size > 0 && (quote || !is_separator(line, rest->data[0]))) {
        char byte = (char)span_take_number(rest, 1);
        if (quote ? byte == quote : byte == '"' || byte == '\'') {
            quote = (char)(quote ? 0 : byte);
            continue;
        }
        if (byte == '\\' && quote != '\'')
            byte = (char)span_take_number(rest, 1);
        if (length + 1 < sizeof(word->text))
            word->text[length++] = byte;
    }
    word->text[length] = '\0';
}

/* Such as $(git rev-parse --show-toplevel)/tools/x, or $PWD/tools/x. */
static void drop_expansion(struct command_word *word, bool follows_expansion)
{
    const char *slash = strchr(word->text, '/');

    if (slash && (word->text[0] == '$' || (follows_expansion && slash == word->text))) {
        const char *path = FORMAT(sizeof(word->text), "%c%s",
                                  text_starts_with(word->text, "$HOME/") ? '~' : '.', slash);
        text_format(word->text, sizeof(word->text), "%s", path);
    }
}

bool command_line_next(struct command_line *line, struct command_word *word)
{
    struct span *rest = &line->rest;

    while (rest->size > 0) {
        bool is_output = false;
        bool follows_expansion = false;
        while (rest->size > 0 && is_separator(line, rest->data[0])) {
            char byte = (char)span_take_number(rest, 1);
            is_output |= byte == '>';
            follows_expansion = strchr(")`}", byte) || (follows_expansion && byte == '"');
            line->is_in_arguments &= !strchr("\n;&|(`{", byte);
        }
        take_word(line, word);
        if (is_output || word->text[0] == '-' || !word->text[0])
            continue;
        drop_expansion(word, follows_expansion);
        word->is_run = !line->is_in_arguments;
        line->is_in_arguments |= !names_contain(INTERPRETERS, path_name(word->text));
        return true;
    }
    return false;
}

/* No other step's name starts like "exec" or its short form, "x". */
static bool has_exec_line(struct span todo)
{
    bool is_at_start = true;

    while (todo.size > 0) {
        if (is_at_start &&
            (span_take_prefix_nocase(&todo, "ex") || span_take_prefix_nocase(&todo, "x")))
            return true;
        char byte = (char)span_take_number(&todo, 1);
        is_at_start = byte == '\n' || (is_at_start && strchr(" \t\r", byte));
    }
    return false;
}

/* The others name a strategy. Git runs git-merge-STRATEGY, which with a slash is in the tree. */
bool git_operation_runs_command(const char *path, struct span content)
{
    return ends_with(path, "-todo") ? has_exec_line(content)
                                    : content.size > 0 && memchr(content.data, '/', content.size);
}

static bool is_operation_file(const char *path)
{
    for (const char *const *name = GIT_OPERATION_FILES; *name; name++)
        if (ends_with(path, *name))
            return true;
    return false;
}

bool git_operation_file_runs_command(const char *path, int dir, const char *name)
{
    struct stat status;

    if (!is_operation_file(path))
        return false;
    OWNED_FD int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > GIT_OPERATION_MAX_SIZE)
        return true;
    OWNED_MEMORY char *data = malloc((size_t)status.st_size + 1);
    ssize_t size = data ? read_all(fd, data, (size_t)status.st_size) : -1;
    return size < 0 || git_operation_runs_command(path, (struct span){data, (size_t)size, false});
}
