#include "helpers/tracer/check_path.h"

#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "runtime/hints.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_LINKS 40 /* as in the kernel; the command can change them meanwhile */

enum verdict {
    NO_DENIAL,
    DENIAL,
    SCRIPT
};

static bool is_write(enum want want)
{
    return want >= WANT_CHANGE;
}

static bool may_create(enum want want)
{
    return want == WANT_WRITE || want == WANT_CREATE || want == WANT_REPLACE;
}

static int open_inside(const struct judge *judge, const char *path, bool follows)
{
    int fd = -1;

    /* A rename anywhere on the machine makes a lookup with ".." ask to be repeated. */
    errno = EAGAIN;
    for (int tries = 0; fd < 0 && errno == EAGAIN && tries < 8; tries++)
        fd = open_resolved(judge->root, path, O_PATH | (follows ? 0 : O_NOFOLLOW),
                           RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    return fd;
}

static bool exists_inside(const struct judge *judge, const char *path)
{
    OWNED_FD int fd = open_inside(judge, path, false);

    return fd >= 0;
}

static bool permits(int fd, int mode)
{
    return syscall(SYS_faccessat2, fd, "", mode, AT_EMPTY_PATH | AT_EACCESS) == 0;
}

static bool parent_is_writable(const struct judge *judge, const char *path)
{
    char parent[PATH_MAX] = "";

    text_append(parent, sizeof(parent), "%s", path);
    path_cut_name(parent);
    OWNED_FD int fd = open_inside(judge, parent, true);
    return fd >= 0 && permits(fd, W_OK);
}

/* The kernel lets nobody remove a mount point. */
static bool is_granted_by_name(const struct judge *judge, const char *path)
{
    char clean[PATH_MAX] = "";

    text_append(clean, sizeof(clean), "%s", path);
    path_clean(clean);
    const struct entry *mount = plan_find_mount(judge->plan, clean);
    return mount && mount->kind == ENTRY_BIND && strcmp(mount->path, clean) == 0;
}

/* For a path that is there. A refusal need not be the sandbox's; hint_for_path tells. */
static bool is_allowed(const struct judge *judge, const char *path, int fd, enum want want)
{
    switch (want) {
    case WANT_LOOK:
    case WANT_CREATE:
        return true;
    case WANT_READ:
    case WANT_EXECUTE:
        return permits(fd, R_OK);
    case WANT_CHANGE:
    case WANT_WRITE:
        return permits(fd, W_OK);
    case WANT_REMOVE:
    case WANT_REPLACE:
        break;
    }
    return permits(fd, W_OK) && parent_is_writable(judge, path) && !is_granted_by_name(judge, path);
}

/* The sandbox has its own, and the tracer's /proc/self is not the command's. */
static bool leads_through_proc(const struct resolution *found)
{
    for (size_t i = 0; i < found->hop_count; i++)
        if (path_within(found->hops[i].path, "/proc"))
            return true;
    return path_within(found->wanted, "/proc");
}

/* Resolves all but the last component, unless that is followed. */
static int find_on_host(const struct judge *judge, struct arena *arena, const char *path,
                        bool follows, struct resolution *found)
{
    const char *name = path_name(path);
    struct error ignored;

    if (follows || !name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return resolve(&judge->host, arena, path, found, &ignored);
    const char *parent = arena_format(arena, "%.*s", (int)(name - path), path);
    if (!parent || resolve(&judge->host, arena, parent, found, &ignored) < 0 || found->cause)
        return -1;
    found->wanted = arena_format(arena, "%s/%s", found->path[1] ? found->path : "", name);
    if (!found->wanted)
        return -1;
    if (!(found->cause = judge->host.inspect(&judge->host, found->wanted, &found->node)))
        found->path = found->wanted;
    return 0;
}

static bool lacks_only_its_name(const struct resolution *found)
{
    return found->cause == ENOENT && !strchr(path_below(found->wanted, found->path), '/');
}

/* What to grant: the path as it was named, so that links on its way come along, if that can be. */
static const char *choose_target(const struct judge *judge, struct arena *arena, const char *path,
                                 const struct resolution *found)
{
    if (found->hop_count == 0 || strstr(path, "/..") || exists_inside(judge, found->hops[0].path))
        return found->wanted;
    char *named = arena_copy(arena, path);
    if (named)
        path_clean(named);
    return named;
}

static bool record_denial(const struct judge *judge, const char *path, enum want want, bool follows,
                          bool is_there)
{
    SCOPED(arena_release) struct arena arena = {0};
    struct resolution found;
    struct node node;

    /* Most failed lookups are of what the host lacks too, and this is the quick way to tell. */
    if (!may_create(want) && judge->host.inspect(&judge->host, path, &node) != 0)
        return false;
    if (find_on_host(judge, &arena, path, follows, &found) < 0 || leads_through_proc(&found) ||
        (found.cause && !(may_create(want) && lacks_only_its_name(&found))))
        return false;
    struct wish wish = {
        .target = choose_target(judge, &arena, path, &found),
        .real = found.wanted,
        .writes = is_write(want),
        .is_there = is_there,
        .needs_parent = found.cause || want == WANT_REMOVE || want == WANT_REPLACE,
    };
    const char *hint = wish.target ? hint_for_path(judge->plan, &wish, &arena) : NULL;
    if (hint)
        logbook_record(judge->logbook, wish.writes ? DENIED_WRITE : DENIED_READ, wish.target, hint);
    return hint;
}

/* The kernel opens a script's interpreter by itself. Only a regular file is safe to open. */
static bool find_interpreter(int fd, char line[static 256])
{
    char again[32] = "";
    struct stat status;

    text_append(again, sizeof(again), "/proc/self/fd/%d", fd);
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    /* Without O_NONBLOCK the whole sandbox would wait for whoever holds a lease on the file. */
    OWNED_FD int file = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, line, 255);
    if (size < 2 || memcmp(line, "#!", 2) != 0)
        return false;
    line[size] = '\0';
    const char *start = line + 2 + strspn(line + 2, " \t");
    size_t length = strcspn(start, " \t\n");
    memmove(line, start, length);
    line[length] = '\0';
    return line[0] == '/';
}

/* If `path` ends in a link, makes it the path that the link names. */
static bool step_through_link(const struct judge *judge, char path[static PATH_MAX])
{
    char target[PATH_MAX];
    OWNED_FD int fd = open_inside(judge, path, false);
    ssize_t length = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof(target));

    if (length <= 0)
        return false;
    size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(path) - path);
    if (kept + (size_t)length >= PATH_MAX)
        return false;
    memcpy(path + kept, target, (size_t)length);
    path[kept + (size_t)length] = '\0';
    return true;
}

/* With SCRIPT, `interpreter` is filled in. */
static enum verdict judge_one(const struct judge *judge, const char *named, enum want want,
                              bool follows, char interpreter[static 256])
{
    char path[PATH_MAX];
    OWNED_FD int fd = open_inside(judge, named, follows);
    bool is_missing = fd < 0 && errno == ENOENT;

    if (fd < 0 && errno != ENOENT && errno != EACCES)
        return NO_DENIAL;
    memcpy(path, named, strlen(named) + 1);
    /* What a dangling link names is what is wanted. The host may not have the link at all. */
    for (int links = 0; is_missing && follows && links < MAX_LINKS; links++)
        if (!step_through_link(judge, path))
            break;
    if (text_starts_with(path, "/proc/"))
        return NO_DENIAL;
    if (fd >= 0 ? !is_allowed(judge, path, fd, want)
                : !(is_missing && may_create(want) && parent_is_writable(judge, path)))
        return record_denial(judge, path, want, follows, fd >= 0) ? DENIAL : NO_DENIAL;
    bool only_looks = want == WANT_LOOK || (want == WANT_CREATE && fd >= 0);
    if (judge->plan->policy->records_uses)
        logbook_record(judge->logbook,
                       only_looks       ? USED_LOOK
                       : is_write(want) ? USED_WRITE
                                        : USED_READ,
                       path, "");
    return want == WANT_EXECUTE && find_interpreter(fd, interpreter) ? SCRIPT : NO_DENIAL;
}

bool judge_path(const struct judge *judge, const char *path, enum want want, bool follows)
{
    char interpreter[256];
    char unused[256];

    if (text_starts_with(path, "/proc/"))
        return false;
    enum verdict verdict = judge_one(judge, path, want, follows, interpreter);
    if (verdict == SCRIPT)
        verdict = judge_one(judge, interpreter, WANT_READ, true, unused);
    return verdict == DENIAL;
}
