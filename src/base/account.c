/* Who the command will be. Reads the files itself: NSS would load libraries on every launch. */
#include "base/host.h"

#include "base/units.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_ID (UINT32_MAX - 1)

static void close_file(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

/* Whether reading stopped only because there is no more, or nothing that we may see. */
static bool has_ended(FILE *file)
{
    return file ? feof(file) && !ferror(file) : errno == ENOENT || errno == EACCES;
}

/* By name, or with NULL by the host's uid. Leaves `host->user` NULL if there is no such account. */
static int find_user(struct host *host, const char *name, gid_t *gid, struct arena *arena,
                     struct error *err)
{
    SCOPED(close_file) FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;

    while (file && (entry = fgetpwent(file)) &&
           (name ? strcmp(entry->pw_name, name) != 0 : entry->pw_uid != host->identity.uid))
        continue;
    if (!entry)
        return has_ended(file) ? 0 : fail_setup(err, "cannot read /etc/passwd");
    host->identity.uid = entry->pw_uid;
    *gid = entry->pw_gid;
    host->user = arena_copy(arena, entry->pw_name);
    host->account_home = arena_copy(arena, entry->pw_dir);
    return host->user && host->account_home ? 0 : fail_memory(err);
}

static int find_group(const char *name, gid_t *gid, struct error *err)
{
    uint64_t number;

    if (parse_whole(name, MAX_ID, &number) == 0) {
        *gid = (gid_t)number;
        return 0;
    }
    SCOPED(close_file) FILE *file = fopen("/etc/group", "re");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)) && strcmp(entry->gr_name, name) != 0)
        continue;
    if (!entry)
        return fail(err, E_USER_REFUSED, "there is no group %s in /etc/group", name);
    *gid = entry->gr_gid;
    return 0;
}

static int find_chosen(struct host *host, const char *user, struct arena *arena, struct error *err)
{
    const char *group = strchr(user, ':');
    const char *name = arena_format(arena, "%.*s", (int)strcspn(user, ":"), user);
    uint64_t number = 0;

    if (!name)
        return fail_memory(err);
    bool is_number = parse_whole(name, MAX_ID, &number) == 0;
    host->identity = (struct identity){(uid_t)number, (gid_t)number};
    if (find_user(host, is_number ? NULL : name, &host->identity.gid, arena, err) < 0)
        return -1;
    if (!is_number && !host->user)
        return fail(err, E_USER_REFUSED, "there is no user %s in /etc/passwd", name);
    if (!group && host->identity.uid == geteuid())
        host->identity.gid = getegid();
    return group ? find_group(group + 1, &host->identity.gid, err) : 0;
}

/* With more than fit, it has none. */
static int find_groups(struct host *host, struct error *err)
{
    gid_t all[MAX_GROUPS];
    int count = host->identity.uid == 0 && !host->is_other_user ? getgroups(MAX_GROUPS, all) : 0;

    if (count < 0 && errno != EINVAL)
        return fail_setup(err, "cannot read the caller's groups");
    /* The kernel keeps them sorted. */
    for (int i = 0; i < count; i++)
        if (all[i] != host->identity.gid && all[i] != OVERFLOW_ID &&
            (i == 0 || all[i] != all[i - 1]))
            host->groups.items[host->groups.count++] = all[i];
    return 0;
}

int account_find(struct host *host, const char *user, struct arena *arena, struct error *err)
{
    struct identity caller = {geteuid(), getegid()};

    host->identity = caller;
    if ((user ? find_chosen(host, user, arena, err)
              : find_user(host, NULL, &(gid_t){0}, arena, err)) < 0)
        return -1;
    host->is_other_user = host->identity.uid != caller.uid || host->identity.gid != caller.gid;
    if (host->is_other_user && caller.uid != 0)
        return fail(err, E_USER_REFUSED, "only root can run a command as %s", user);
    return find_groups(host, err);
}
