/*
 * ssh refuses a file that its configuration includes unless that is root's or the user's, and in a
 * user namespace root's files show as nobody's. So the command gets copies, which are its own.
 */
#include "plan/planner.h"

#include "plan/glob.h"

#include <string.h>
#include <sys/stat.h>

#define BLANKS " \t\r=\""
#define MAX_FILES 64

/* `found->path` is NULL unless the command can see it, and not change it. */
static int find_shown(struct planner *planner, const char *path, struct resolution *found)
{
    if (planner_resolve(planner, path, found) < 0)
        return -1;
    if (found->cause || !S_ISREG(found->node.mode) ||
        !path_set_find(&planner->shown, found->path) ||
        path_set_find(&planner->writable, found->path) ||
        planner_crosses_writable_link(planner, found) || plan_is_denied(planner->plan, found->path))
        found->path = NULL;
    return 0;
}

static int list_included(struct planner *planner, const char *text, struct strings *files)
{
    for (struct span rest = span_of(text); rest.size > 0; span_take(&rest, rest.size > 0)) {
        struct span line = span_trim(span_take_until(&rest, "\n"), BLANKS);
        if (!span_equals_nocase(span_take_until(&line, BLANKS), "Include"))
            continue;
        while ((line = span_trim(line, BLANKS)).size > 0) {
            struct span word = span_take_until(&line, BLANKS);
            char *pattern = FORMAT(PATH_MAX, "%.*s", (int)word.size, word.data);
            if (glob_expand(planner, pattern[0] == '/' ? "/" : "/etc/ssh",
                            pattern + (pattern[0] == '/'), files) < 0)
                return -1;
        }
    }
    return 0;
}

int plan_ssh_settings(struct planner *planner)
{
    struct strings files = {0};

    if (!planner->plan->abilities.own_processes || planner->host->is_kernel_root)
        return 0;
    planner_remember(planner, &files, "/etc/ssh/ssh_config");
    for (size_t i = 0; i < files.count && i < MAX_FILES; i++) {
        struct resolution found;
        const char *text = NULL;
        if (find_shown(planner, files.items[i], &found) < 0 ||
            (found.path && planner_read(planner, found.path, &text) < 0) ||
            (text && list_included(planner, text, &files) < 0))
            return -1;
        if (text && i > 0)
            planner_add(planner, (struct entry){ENTRY_OVERRIDE, found.path,
                                                "a copy, whose owner ssh accepts", text,
                                                .node = found.node});
    }
    return 0;
}
