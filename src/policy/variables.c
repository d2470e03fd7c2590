#include "policy/variables.h"

#include <string.h>
#include <strings.h>

/* A final '*' stands for any ending. */
/* clang-format off */
static const char *const STEERING[] = {
    /* the loader and libc */
    "LD_*", "DYLD_*", "MALLOC_*", "GLIBC_TUNABLES", "GCONV_PATH", "GETCONF_DIR", "HOSTALIASES",
    "LOCALDOMAIN", "LOCPATH", "NLSPATH", "RES_OPTIONS", "TMPDIR", "TZDIR",
    /* shells */
    "PATH", "HOME", "PWD", "SHELL", "IFS", "ENV", "CDPATH", "FPATH", "GLOBIGNORE", "BASH_*",
    "BASHOPTS", "SHELLOPTS", "PROMPT_COMMAND", "PS0", "PS1", "PS2", "PS4", "ZDOTDIR", "EDITOR",
    "VISUAL", "PAGER", "LESSOPEN", "XDG_*",
    /* runtimes */
    "NODE_OPTIONS", "NODE_PATH", "NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED",
    "PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONINSPECT", "PYTHONBREAKPOINT",
    "PYTHONUSERBASE", "PYTHONWARNINGS", "PERL5LIB", "PERL5OPT", "PERL5DB", "PERLLIB", "RUBYLIB",
    "RUBYOPT", "GEM_HOME", "GEM_PATH", "CLASSPATH", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS",
    "JDK_JAVA_OPTIONS", "DOTNET_STARTUP_HOOKS", "LUA_INIT", "LUA_PATH", "LUA_CPATH", "PHPRC",
    "GOFLAGS", "RUSTC_WRAPPER",
    /* git, TLS and proxies */
    "GIT_ASKPASS", "GIT_CONFIG*", "GIT_EXEC_PATH", "GIT_PROXY_COMMAND", "GIT_SSH*", "SSH_ASKPASS",
    "OPENSSL_CONF", "OPENSSL_ENGINES", "OPENSSL_MODULES", "SSL_CERT_DIR", "SSL_CERT_FILE",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    NULL,
};

static const char *const INHERITED[] = {
    "TERM", "COLORTERM", "NO_COLOR", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE",
    "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_NAME",
    "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    NULL,
};
/* clang-format on */

static bool same_name(const char *left, const char *right)
{
    size_t length = strcspn(left, "=");

    return strncmp(left, right, length) == 0 && (right[length] == '=' || right[length] == '\0');
}

bool variable_steers_programs(const char *name)
{
    /* Without regard to case: the proxy variables are read in both. */
    for (const char *const *pattern = STEERING; *pattern; pattern++) {
        size_t length = strcspn(*pattern, "*");
        if (strncasecmp(name, *pattern, length) == 0 && ((*pattern)[length] || !name[length]))
            return true;
    }
    return false;
}

bool variable_is_inherited(const char *setting)
{
    for (const char *const *name = INHERITED; *name; name++)
        if (same_name(*name, setting))
            return true;
    return false;
}

const char **variable_find(const struct strings *settings, const char *name)
{
    for (size_t i = 0; i < settings->count; i++)
        if (same_name(name, settings->items[i]))
            return &settings->items[i];
    return NULL;
}
