#include "sandbox/landlock/monitor.h"

#include "base/path_set.h"
#include "base/text.h"
#include "sandbox/linux/self_check.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* access() does not ask Landlock. */
static bool cannot_open(const char *path)
{
    OWNED_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

    return fd < 0 && errno == EACCES;
}

static int check_reading(const struct plan *plan, struct error *err)
{
    if (!cannot_open("/"))
        return fail_check(err, "the host's root is readable");
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct entry *entry = &plan->entries[i];
        bool has_content = S_ISREG(entry->node.mode) || S_ISDIR(entry->node.mode);
        if (entry->kind == ENTRY_MASK && has_content && !cannot_open(entry->target))
            return fail_check(err, "the masked path %s is readable", entry->target);
    }
    return 0;
}

/* The top of the private directory is the user's own, and is not granted. */
static int check_writing(const struct plan *plan, struct error *err)
{
    const char *top = plan->abilities.private_directory;

    if (path_set_find(&plan->watch.writable, top))
        return 0;
    if (mkdir(FORMAT(PATH_MAX, "%s/canary", top), 0700) == 0 || errno != EACCES)
        return fail_check(err, "a path outside the grants is writable");
    if (chmod(top, 0700) == 0 || errno != EPERM)
        return fail_check(err, "a mode outside the grants can be changed");
    return 0;
}

static int check_reach(const struct settings *settings, struct error *err)
{
    OWNED_FD int datagrams =
        settings->network.unrestricted ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (!settings->network.unrestricted && (datagrams >= 0 || (errno != EACCES && errno != EPERM)))
        return fail_check(err, "the host's network can be reached");
    if (kill(getppid(), 0) == 0 || errno != EPERM)
        return fail_check(err, "the monitor can be signalled");
    return 0;
}

int landlock_self_check(const struct plan *plan, struct error *err)
{

    if (self_check_process(plan, err) < 0 || self_check_workspace(plan, err) < 0 ||
        check_reading(plan, err) < 0 || check_writing(plan, err) < 0)
        return -1;
    return check_reach(&plan->settings, err);
}
