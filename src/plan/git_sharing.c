/*
 * In a shared repository git gives each new directory the group's permissions, by a chmod with the
 * setgid bit, which some sandboxes refuse. So the command gets the umask under which a new
 * directory, which inherits that bit, is right already. Git then makes no such call.
 */
#include "plan/planner.h"

#include "workspace/git/config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_one_of(const char *value, const char *const *words)
{
    for (; *words; words++)
        if (span_equals_nocase(span_of(value), *words))
            return true;
    return false;
}

/* As git_config_perm in git's setup.c reads core.sharedRepository. */
static void read_sharing(struct plan *plan, const char *value)
{
    static const char *const GROUP[] = {"1", "true", "yes", "on", "group", NULL};
    static const char *const ALL[] = {"2", "all", "world", "everybody", NULL};
    mode_t exact = (mode_t)strtoul(value, NULL, 8) & 0666;

    exact = (exact & 0600) == 0600 ? exact | (exact & 0444) >> 2 : 0;
    plan->umask_cleared = is_one_of(value, GROUP) ? 0070
                          : is_one_of(value, ALL) ? 0075
                                                  : exact & 0077;
    plan->umask_added = exact ? ~exact & 0077 : 0;
}

int planner_allow_sharing(struct planner *planner, const struct resolution *common)
{
    struct git_setting setting = {0};
    const char *text;

    if (planner->plan->allows_setgid || !path_set_find(&planner->writable, common->path))
        return 0;
    if (planner_read(planner, planner_join(planner, common->path, "config"), &text) < 0)
        return -1;
    for (struct span rest = span_of(text ? text : ""); git_config_next(&rest, &setting);)
        if (git_setting_is(&setting, "core", "sharedrepository"))
            read_sharing(planner->plan, setting.value);
    return 0;
}
