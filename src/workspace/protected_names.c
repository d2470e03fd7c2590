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

const char *const GENERATED_DIRECTORIES[] = {
    "node_modules", "vendor", "build", "target", "dist", "out", "tmp", "venv", "__pycache__", NULL,
};
/* clang-format on */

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
             (redirects && strcmp(name, ".config") == 0)))
            return true;
        in_config = strcmp(name, ".config") == 0;
        is_generated |= names_contain(GENERATED_DIRECTORIES, name);
    }
    return false;
}
