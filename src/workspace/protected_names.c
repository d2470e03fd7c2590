#include "workspace/protected_names.h"

#include "base/text.h"

#include <string.h>

/* clang-format off */
const char *const PROTECTED_ANYWHERE[] = {
    ".gitconfig", ".gitmodules", ".husky", ".pre-commit-config.yaml",
    ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
    ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
    ".envrc", ".ssh", ".vscode", ".idea", ".zed", ".devcontainer",
    ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf",
    ".continue", ".aider.conf.yml",
    NULL,
};

const char *const PROTECTED_IN_CONFIG[] = {"fish", "git", "autostart", "systemd", "direnv", NULL};

const char *const PROTECTED_IN_GIT[] = {
    "hooks", "config", "config.worktree", "commondir", "gitdir", "objects/info/alternates", NULL,
};

const char *const REPORTED_ANYWHERE[] = {
    "lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json", "lefthook-local.yml",
    ".lefthook.yml", ".lefthook.yaml", ".lefthook.toml", ".lefthook.json", ".lefthook-local.yml",
    ".lefthook", ".lefthook-local", ".config/lefthook.yml", ".lfsconfig",
    ".npmrc", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", ".yarn/plugins", ".yarn/releases",
    "bunfig.toml", ".cargo/config", ".cargo/config.toml",
    "mise.toml", "mise.local.toml", ".mise.toml", ".mise.local.toml", ".mise/config.toml",
    "mise/config.toml", ".config/mise", ".config/mise.toml",
    ".nvim.lua", ".nvimrc", ".exrc", ".vimrc", ".lazy.lua", ".dir-locals.el", ".helix",
    "*.code-workspace", ".devcontainer.json",
    ".ripgreprc", ".gdbinit", ".lldbinit", "opencode.json", ".opencode",
    NULL,
};

const char *const GENERATED_DIRECTORIES[] = {
    "node_modules", "vendor", "build", "target", "dist", "out", "tmp", "venv", "__pycache__", NULL,
};
/* clang-format on */

const char *reported_pattern_match(const char *pattern, const char *name)
{
    if (pattern[0] == '*') {
        const char *extension = strrchr(name, '.');
        return extension && strcmp(extension, pattern + 1) == 0 ? "" : NULL;
    }
    for (; *name; name++, pattern++)
        if (*name != *pattern)
            return NULL;
    return !*pattern || *pattern == '/' ? pattern : NULL;
}

/* `rest` is what follows `name` in the path. */
static bool is_reported(const char *name, const char *rest, bool redirects)
{
    for (const char *const *pattern = REPORTED_ANYWHERE; *pattern; pattern++) {
        const char *below = reported_pattern_match(*pattern, name);
        if (below && (!*below || (redirects && name[0] == '.') || path_within(rest, below)))
            return true;
    }
    return false;
}

bool path_has_protected_name(const char *path, const char *tree, bool is_directory)
{
    const char *rest = path + strlen(tree);
    bool in_config = strcmp(path_name(tree), ".config") == 0;
    bool is_generated = false;
    size_t length;

    for (const char *start; (start = path_next(&rest, &length));) {
        const char *name = FORMAT(NAME_MAX + 1, "%.*s", (int)length, start);
        /* A file or link of these names says where the real one is. */
        bool redirects = !*rest && !is_directory;
        if (strcmp(name, ".git") == 0 &&
            (redirects || (*rest && names_cover(PROTECTED_IN_GIT, rest + 1))))
            return true;
        if (!is_generated &&
            (names_contain(in_config ? PROTECTED_IN_CONFIG : PROTECTED_ANYWHERE, name) ||
             (redirects && strcmp(name, ".config") == 0) || is_reported(name, rest, redirects)))
            return true;
        in_config = strcmp(name, ".config") == 0;
        is_generated |= names_contain(GENERATED_DIRECTORIES, name);
    }
    return false;
}
