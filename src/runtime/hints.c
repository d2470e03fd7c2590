#include "runtime/hints.h"

#include "base/path.h"
#include "base/text.h"

#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#define NO_FLAG "no flag allows it"

static bool is_named(const struct strings *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], path))
            return true;
    return false;
}

static const char *suggest(struct arena *arena, const char *flag, const char *path)
{
    return arena_format(arena, "%s %s", flag, shell_quote(path).text);
}

static const char *suggest_grant(const struct wish *wish, struct arena *arena)
{
    char *path = arena_copy(arena, wish->target);

    if (!path)
        return NULL;
    if (wish->needs_parent)
        path_cut_name(path);
    if (strcmp(path, "/") == 0 || strcmp(path, "/run") == 0 ||
        (path_within(wish->real, "/dev") && !path_within(wish->real, "/dev/shm")) ||
        (wish->writes && path_within(wish->real, "/sys")))
        return NO_FLAG;
    return suggest(arena, wish->writes ? "--write" : "--read", path);
}

const char *hint_for_path(const struct plan *plan, const struct wish *wish, struct arena *arena)
{
    const struct entry *mount = plan_find_mount(plan, wish->real);
    const struct entry *named = plan_find_mount(plan, wish->target);

    if (!mount)
        return suggest_grant(wish, arena);
    switch (mount->kind) {
    case ENTRY_MASK:
        return is_named(&plan->denies, mount->path) ? suggest(arena, "drop --deny", mount->path)
                                                    : suggest_grant(wish, arena);
    case ENTRY_VERIFIED:
        return wish->writes ? suggest(arena, "drop --verify", mount->path) : NULL;
    case ENTRY_PROTECT:
        if (!wish->writes)
            break;
        return suggest(arena, strstr(mount->reason, "--protect") ? "drop --protect" : "--unprotect",
                       mount->path);
    case ENTRY_BIND:
    case ENTRY_PIN:
        if (wish->writes && !mount->writable)
            return suggest_grant(wish, arena);
        if (wish->needs_parent && mount->kind == ENTRY_BIND && strcmp(mount->path, wish->real) == 0)
            return suggest_grant(wish, arena);
        break;
    case ENTRY_TMPFS:
        /* A file that is there is the command's own, whatever the host has by that name. */
        return wish->is_there && mount->writable && strcmp(mount->path, wish->real) != 0
                   ? NULL
                   : suggest_grant(wish, arena);
    case ENTRY_DEVICE:
    case ENTRY_DEVPTS:
    case ENTRY_PROC:
        return NULL;
    default:
        return suggest_grant(wish, arena);
    }
    /* The file is granted, but a link on the way to it may not be. */
    return named && entry_shows_host(named) ? NULL : suggest_grant(wish, arena);
}

static bool starts_process(const struct seccomp_data *call)
{
#ifdef SYS_fork
    if (call->nr == SYS_fork || call->nr == SYS_vfork)
        return true;
#endif
    return call->nr == SYS_clone && !(call->args[0] & CLONE_NEWUSER);
}

const char *hint_for_call(const struct plan *plan, const struct seccomp_data *call)
{
    if (!plan->policy->ptrace && call->nr == SYS_ptrace)
        return "drop --no-ptrace";
    return !plan->policy->children && starts_process(call) ? "drop --no-children" : NO_FLAG;
}
