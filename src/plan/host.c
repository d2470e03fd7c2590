#include "plan/host.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *host_variable(const struct host *host, const char *name)
{
    size_t length = strlen(name);

    for (char *const *setting = host->environment; *setting; setting++)
        if (strncmp(*setting, name, length) == 0 && (*setting)[length] == '=')
            return *setting + length + 1;
    return NULL;
}

static int inspect(const struct host *host, const char *path, struct node *node)
{
    struct stat status;

    (void)host;
    if (lstat(path, &status) < 0)
        return errno;
    *node = (struct node){status.st_mode, status.st_dev, status.st_ino};
    return 0;
}

static int read_link(const struct host *host, const char *path, char target[PATH_MAX])
{
    ssize_t length = readlink(path, target, PATH_MAX);

    (void)host;
    if (length < 0)
        return errno;
    if (length == PATH_MAX)
        return ENAMETOOLONG;
    target[length] = '\0';
    return 0;
}

static int list(const struct host *host, const char *path, struct arena *arena,
                struct strings *names)
{
    (void)host;
    OWNED_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 || list_directory(dir, arena, names) < 0 ? errno : 0;
}

/* Reads the file itself: going through NSS would load libraries on every launch. */
static int find_account(struct host *host, struct arena *arena)
{
    FILE *file = fopen("/etc/passwd", "re");
    uid_t uid = geteuid();
    struct passwd *entry = NULL;

    if (!file)
        return errno == ENOENT || errno == EACCES ? 0 : -1;
    while ((entry = fgetpwent(file)) && entry->pw_uid != uid)
        continue;
    bool failed = ferror(file);
    if (entry) {
        host->user = arena_copy(arena, entry->pw_name);
        host->account_home = arena_copy(arena, entry->pw_dir);
        failed = !host->user || !host->account_home;
    }
    (void)fclose(file);
    return failed ? -1 : 0;
}

int host_describe(struct host *host, struct arena *arena, struct error *err)
{
    char cwd[PATH_MAX];

    *host = (struct host){inspect, read_link, list, .environment = environ};
    if (getcwd(cwd, sizeof(cwd)) && !(host->cwd = arena_copy(arena, cwd)))
        return fail_memory(err);
    return find_account(host, arena) < 0 ? fail_setup(err, "cannot read /etc/passwd") : 0;
}
