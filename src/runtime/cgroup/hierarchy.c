#include "runtime/cgroup/hierarchy.h"

#include "base/buffer.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

const char *controller_name(enum controller controller)
{
    static const char *const NAMES[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

    return NAMES[controller];
}

unsigned controllers_parse(const char *list)
{
    unsigned set = 0;

    for (struct span rest = span_of(list); rest.size > 0; span_take(&rest, 1)) {
        struct span word = span_take_until(&rest, ", ");
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            if (span_equals_nocase(word, controller_name(each)))
                set |= CONTROLLER_BIT(each);
    }
    return set;
}

static char *next_line(FILE *file, char **line, size_t *size)
{
    if (getline(line, size, file) < 0)
        return NULL;
    (*line)[strcspn(*line, "\n")] = '\0';
    return *line;
}

/* Lines are "ID:CONTROLLERS:PATH". A controller that no v1 hierarchy has taken is v2's. */
static bool find_membership(FILE *cgroups, enum controller controller, uint64_t *id,
                            char path[PATH_MAX])
{
    OWNED_MEMORY char *line = NULL;
    size_t size = 0;

    for (char *rest; *id == 0 && (rest = next_line(cgroups, &line, &size));) {
        const char *number = strsep(&rest, ":");
        const char *list = strsep(&rest, ":");
        if (!rest || (list[0] && !(controllers_parse(list) & CONTROLLER_BIT(controller))))
            continue;
        if (parse_whole(number, UINT32_MAX, id) < 0 || strlen(rest) >= PATH_MAX)
            return false;
        memcpy(path, rest, strlen(rest) + 1);
    }
    /* The kernel spells a cgroup outside the cgroup namespace with "..". */
    return path[0] == '/' && !path_within(path, "/..");
}

/* The kernel writes a blank or a backslash as a backslash and three octal digits. */
static char *unescape(char *text)
{
    char *to = text;

    for (const char *from = text; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return text;
}

struct mount {
    const char *root;
    const char *point;
    const char *type;
    const char *options;
};

/* "ID PARENT DEVICE ROOT POINT FLAGS [TAG...] - TYPE SOURCE OPTIONS" */
static bool parse_mount(char *line, struct mount *mount)
{
    char *rest = strstr(line, " - ");
    char *fields[5];

    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen(" - ");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    *mount = (struct mount){unescape(fields[3]), unescape(fields[4]), strsep(&rest, " ")};
    if (!strsep(&rest, " ") || !rest)
        return false;
    mount->options = rest;
    return mount->root[0] == '/';
}

static bool is_mount_of(const struct mount *mount, uint64_t id, enum controller controller)
{
    if (id == 0)
        return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 &&
           (controllers_parse(mount->options) & CONTROLLER_BIT(controller));
}

/* A later mount may cover an earlier one, so the last that shows our cgroup is taken. */
bool hierarchy_parse(struct hierarchy *hierarchy, enum controller controller, FILE *cgroups,
                     FILE *mounts)
{
    OWNED_MEMORY char *line = NULL;
    char path[PATH_MAX] = "";
    size_t size = 0;

    *hierarchy = (struct hierarchy){0};
    if (!find_membership(cgroups, controller, &hierarchy->id, path))
        return false;
    while (next_line(mounts, &line, &size)) {
        struct mount mount;
        if (!parse_mount(line, &mount) || !is_mount_of(&mount, hierarchy->id, controller) ||
            !path_within(path, mount.root) || strlen(mount.point) + strlen(path) + 2 > PATH_MAX)
            continue;
        hierarchy->own_is_top = strcmp(path, mount.root) == 0;
        hierarchy->own[0] = '\0';
        text_append(hierarchy->own, PATH_MAX, "%s", mount.point);
        if (!hierarchy->own_is_top)
            text_append(hierarchy->own, PATH_MAX, "/%s", path_below(path, mount.root));
    }
    return hierarchy->own[0] != '\0';
}

static void close_file(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

int hierarchy_find(struct hierarchy *hierarchy, enum controller controller, struct error *err)
{
    SCOPED(close_file) FILE *cgroups = fopen("/proc/self/cgroup", "re");
    SCOPED(close_file) FILE *mounts = cgroups ? fopen("/proc/self/mountinfo", "re") : NULL;

    if (!mounts)
        return fail_errno(err, E_LIMIT_UNENFORCEABLE, "cannot find pinfold's own cgroup in /proc");
    if (hierarchy_parse(hierarchy, controller, cgroups, mounts) && !ferror(cgroups))
        return 0;
    error_set(err, E_LIMIT_UNENFORCEABLE, "no cgroup file system with the %s controller is mounted",
              controller_name(controller));
    return fail_hint(err, "mount one at /sys/fs/cgroup, or drop the limit");
}
