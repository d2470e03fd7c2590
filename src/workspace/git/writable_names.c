#include "workspace/git/writable_names.h"

#include <fnmatch.h>
#include <stddef.h>

/* clang-format off */
static const char *const WRITABLE[] = {
    /* Objects, refs, logs and the index. */
    "objects", "refs", "reftable", "packed-refs", "packed-refs.new", "logs", "shallow", "shallow_*",
    "index", "index.*", "sharedindex*", "info", "description", "lost-found",
    /* Heads, and messages. */
    "*HEAD", "*MSG", "EDIT_DESCRIPTION", "RENAMED-REF", "REPLACE_EDITOBJ", ".gitsend-email.msg.*",
    /* An operation's state. */
    "AUTO_MERGE", "BISECT_*", "MERGE_*", "NOTES_*", "ADD_EDIT.patch", "addp-hunk-edit.diff",
    "rebase-apply", "rebase-merge", "rebased-patches", "sequencer", "rr-cache", "gc.log", "gc.pid",
    "fast_import_crash_*", "fsmonitor--daemon*", "locked", "ref_migration.*",
    /* Other git directories, which are searched for what git obeys when the run has ended. */
    "modules", "worktrees",
    /* What git's companions keep, and do not run. */
    "lfs", "annex", "svn", "filter-repo", "subtree-cache", "gitk.cache", "GITGUI_*",
    /* Locks, editors' files, and what pinfold has moved aside. */
    "*.lock", ".*.sw?", "*~", "#*#", ".#*", "*.quarantined", "*.quarantined-*", NULL,
};
/* clang-format on */

bool git_name_is_writable(const char *name)
{
    for (const char *const *pattern = WRITABLE; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return false;
}
