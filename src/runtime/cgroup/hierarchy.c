#include "runtime/cgroup/hierarchy.h"

#include "base/buffer.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

const char *const CONTROLLER_NAMES[CONTROLLER_COUNT] = {"memory", "pids", "cpu"};

unsigned controllers_parse(const char *list)
{
    unsigned set = 0;

    for (struct span rest = span_of(list); rest.size > 0; span_take(&rest, 1)) {
        struct span word = span_take_until(&rest, ", ");
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            if (span_equals_nocase(word, CONTROLLER_NAMES[each]))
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

/* Of "ID PARENT DEVICE ROOT POINT FLAGS [TAG...] - TYPE SOURCE OPTIONS", what follows the dash. */
static bool is_mount_of(char *rest, uint64_t id, enum controller controller)
{
    const char *type = strsep(&rest, " ");

    if (!strsep(&rest, " ") || !rest || strcmp(type, id == 0 ? "cgroup2" : "cgroup") != 0)
        return false;
    return id == 0 || (controllers_parse(rest) & CONTROLLER_BIT(controller));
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
    for (char *rest; (rest = next_line(mounts, &line, &size));) {
        char *dash = strstr(rest, " - ");
        char *fields[5];
        if (!dash || !is_mount_of(dash + strlen(" - "), hierarchy->id, controller))
            continue;
        *dash = '\0';
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&rest, " ");
        if (!fields[4])
            continue;
        const char *root = unescape(fields[3]);
        const char *point = unescape(fields[4]);
        if (root[0] != '/' || !path_within(path, root) ||
            strlen(point) + strlen(path) + 2 > PATH_MAX)
            continue;
        hierarchy->own_is_top = strcmp(path, root) == 0;
        text_format(hierarchy->own, PATH_MAX, "%s", point);
        if (!hierarchy->own_is_top)
            text_append(hierarchy->own, PATH_MAX, "/%s", path_below(path, root));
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
        return refuse_errno(err, "cannot find pinfold's own cgroup in /proc");
    if (hierarchy_parse(hierarchy, controller, cgroups, mounts) && !ferror(cgroups))
        return 0;
    error_set(err, E_LIMIT_UNENFORCEABLE, "no cgroup file system with the %s controller is mounted",
              CONTROLLER_NAMES[controller]);
    return fail_hint(err, "mount one at /sys/fs/cgroup, or drop the limit");
}
