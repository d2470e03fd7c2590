#include "runtime/git_copies.h"

#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "sandbox/channel.h"
#include "workspace/git/config_merge.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define BENEATH (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS)
#define LOCK "config.lock"
#define LOCK_TRIES 100
#define LOCK_PAUSE_US 10000

/* Never waits: the command may have left a named pipe. */
static int open_config(int dir, int flags)
{
    return open_resolved(dir, "config", flags | O_NONBLOCK, BENEATH);
}

static int read_file(int fd, struct arena *arena, struct span *text)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = S_ISREG(status.st_mode) ? EFBIG : EINVAL;
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)GIT_COPY_MAX_SIZE)
        return -1;
    char *data = arena_alloc(arena, (size_t)status.st_size + 1, 1);
    ssize_t size =
        !data || lseek(fd, 0, SEEK_SET) < 0 ? -1 : read_all(fd, data, (size_t)status.st_size);
    *text = (struct span){data, size < 0 ? 0 : (size_t)size};
    return size < 0 ? -1 : 0;
}

static int take_lock(int dir)
{
    for (int i = 0; i < LOCK_TRIES; i++) {
        if (mknodat(dir, LOCK, S_IFREG | 0600, 0) == 0)
            return 0;
        if (errno != EEXIST)
            break;
        usleep(LOCK_PAUSE_US);
    }
    return -1;
}

/*
 * In place, unlike git. A rename would take the file's mount from every other sandbox, and a
 * command in one of those could have swapped the lock file by then. The space is reserved, and one
 * write covers all the old text, so that the file is whole however this ends.
 */
static int overwrite(int dir, struct span text, size_t old_size, struct arena *arena)
{
    OWNED_FD int fd = open_config(dir, O_WRONLY);
    size_t size = MAX(text.size, old_size);
    char *padded = fd < 0 ? NULL : arena_alloc(arena, size, 1);

    if (!padded || (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) < 0 && errno != EOPNOTSUPP))
        return -1;
    memcpy(memset(padded, '\n', size), text.data, text.size);
    return write_all(fd, padded, size) < 0 ? -1 : ftruncate(fd, (off_t)text.size);
}

static const char *merge_under_lock(int dir, struct span texts[GIT_CONFIG_SIDES],
                                    struct arena *arena, struct git_merge *merge)
{
    OWNED_FD int host = open_config(dir, O_RDONLY);

    if (read_file(host, arena, &texts[GIT_CONFIG_HOST]) < 0)
        return strerror(errno);
    const char *problem = git_config_merge(texts, arena, merge);
    if (!problem && merge->text.data &&
        overwrite(dir, merge->text, texts[GIT_CONFIG_HOST].size, arena) < 0)
        return strerror(errno);
    return problem;
}

/* Returns why nothing was merged, or NULL. */
static const char *merge_files(const struct fd_list *files, struct arena *arena,
                               struct git_merge *merge)
{
    int dir = files->items[GIT_FD_DIRECTORY];
    OWNED_FD int copy = open_config(files->items[GIT_FD_COPY_DIRECTORY], O_RDONLY);
    struct span texts[GIT_CONFIG_SIDES];
    struct span *base = &texts[GIT_CONFIG_BASE];
    struct span *left = &texts[GIT_CONFIG_COMMAND];

    if (read_file(copy, arena, left) < 0 ||
        read_file(files->items[GIT_FD_ORIGINAL], arena, base) < 0)
        return strerror(errno);
    if (base->size == left->size && memcmp(base->data, left->data, base->size) == 0)
        return NULL;
    if (take_lock(dir) < 0)
        return errno == EEXIST ? LOCK " is in the way" : strerror(errno);
    const char *problem = merge_under_lock(dir, texts, arena, merge);
    /* In a session, the next merge is of what has changed since this one. */
    int original = files->items[GIT_FD_ORIGINAL];
    if (!problem && (pwrite(original, left->data, left->size, 0) < 0 ||
                     ftruncate(original, (off_t)left->size) < 0))
        problem = strerror(errno);
    return unlinkat(dir, LOCK, 0) < 0 && !problem ? LOCK " was taken away" : problem;
}

struct path_check {
    const struct watch *watch;
    const char *git_directory;
};

static bool was_protected(const struct watch *watch, const char *directory)
{
    const char *config = FORMAT(PATH_MAX + 16, "%s/config", directory);

    return path_set_has(&watch->sensitive, config) &&
           strings_contain(&watch->git_directories, directory);
}

static bool may_exist(const char *path, const char *ending)
{
    struct stat status;

    return lstat(FORMAT(PATH_MAX + 8, "%s%s", path, ending), &status) == 0 || errno != ENOENT;
}

/* Whether no command could have made the repository there. Git tries the path with endings too. */
static bool trusts_path(const void *context, const char *path)
{
    const struct path_check *check = context;
    const struct watch *watch = check->watch;
    const char *own = check->git_directory;
    const char *rest = path;
    char real[PATH_MAX];

    /* Each worktree takes a relative path from its own top. */
    if (path[0] != '/' && (strcmp(path_name(own), ".git") != 0 ||
                           access(FORMAT(PATH_MAX + 16, "%s/worktrees", own), F_OK) == 0))
        return false;
    while (text_starts_with(rest, "../"))
        rest += strlen("../");
    char *clean = FORMAT(2 * PATH_MAX, "%s/../%s", path[0] == '/' ? "" : own, path);
    path_clean(clean);
    if (strstr(rest, "../") || strstr(rest, "/..") || !realpath(clean, real) ||
        strcmp(real, clean) != 0)
        return false;
    const char *inside = FORMAT(PATH_MAX + 8, "%s/.git", real);
    bool is_bare = was_protected(watch, real);
    /* A command can damage a protected repository, and git then takes the next that it finds. */
    if (is_bare || was_protected(watch, inside))
        return !may_exist(real, is_bare ? "/.git" : "/HEAD") && !may_exist(real, ".git");
    return !path_set_find(&watch->writable, inside) &&
           !path_set_find(&watch->writable, FORMAT(PATH_MAX + 16, "%s.git/.git", real));
}

/* One warning for each item, up to `limit`. A command can put its credential into a key. */
static int warn(struct plan *plan, const struct strings *items, size_t limit, const char *verb,
                const char *file, const char *rest)
{
    for (size_t i = 0; i < items->count && i <= limit; i++) {
        const char *more = FORMAT(64, "%zu more keys", items->count - i);
        char *text = arena_format(&plan->arena, "the command %s %s in %s%s", verb,
                                  i < limit ? items->items[i] : more, file, rest);
        if (text)
            text_redact(text, &plan->secrets);
        if (strings_add(&plan->warnings, &plan->arena, text) < 0)
            return -1;
    }
    return 0;
}

int git_copy_merge(struct plan *plan, const struct git_copy *copy, const struct fd_list *files,
                   struct error *err)
{
    SCOPED(arena_release) struct arena arena = {0};
    const char *file = FORMAT(PATH_MAX + 8, "%s/config", copy->directory.target);
    struct path_check check = {&plan->watch, copy->directory.source};
    struct git_merge merge = {trusts_path, &check};
    const char *problem = merge_files(files, &arena, &merge);

    if (problem) {
        const char *text = arena_format(
            &plan->arena, "the command's changes to %s were not kept: %s", file, problem);
        return strings_add(&plan->warnings, &plan->arena, text) < 0 ? fail_memory(err) : 0;
    }
    const char *refusal = FORMAT(PATH_MAX + 128,
                                 "; that was not kept, since it is not known to be harmless. To "
                                 "allow any setting, add --unprotect %s",
                                 shell_quote(file).text);
    if (warn(plan, &merge.urls, 100, "set", file, "; check it before you fetch or push") < 0 ||
        warn(plan, &merge.refused, 20, "changed", file, refusal) < 0 ||
        warn(plan, &merge.outdated, 20, "changed", file,
             ", as did the host; the host's value was kept") < 0)
        return fail_memory(err);
    return 0;
}
