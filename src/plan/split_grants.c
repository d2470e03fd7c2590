/*
 * The plan for the Landlock backend. A Landlock rule opens a whole tree, and no other rule can
 * close a part of it again. So a read grant with a mask in it is split into the mask's neighbours;
 * a writable one cannot be, since the command may make new neighbours.
 */
#include "plan/planner.h"

#include "base/path.h"
#include "base/path_set.h"

#include <sys/stat.h>

#define REMEDY "drop it, or use --backend namespace on a host that allows user namespaces"

int planner_fail_unenforceable(struct planner *planner, const char *what, const char *path)
{
    error_set(planner->err, E_POLICY_UNENFORCEABLE, "the Landlock backend cannot %s%s%s", what,
              path ? " " : "", path ? path : "");
    return fail_hint(planner->err, REMEDY);
}

static const char *find_unenforceable(const struct policy *policy, int abi)
{
    if (policy_is_staged(policy))
        return "keep writes aside (--stage, --dry-run)";
    if (policy->verify.count > 0)
        return "keep a file's content for the run (--verify)";
    if (policy->trace)
        return "witness denials (--trace)";
    if (policy->as_pid_1)
        return "make the command PID 1 (--as-pid-1)";
    if (policy->network.publish.count > 0)
        return "publish a port (--publish)";
    if (policy->sockets.count > 0 && abi < LANDLOCK_ABI_UNIX_PATHS)
        return "open one unix socket alone (--socket) before Landlock ABI 9";
    return NULL;
}

static int check_containment(struct planner *planner)
{
    const struct host *host = planner->host;

    if (!planner->policy->children ||
        (host->landlock_abi >= LANDLOCK_ABI_SCOPES && host->lists_children))
        return 0;
    if (host->lists_children)
        error_set(planner->err, E_CHILD_PROCESS_CONTAINMENT_UNAVAILABLE,
                  "with Landlock ABI %d, a child process could kill what is to end it; that needs "
                  "ABI 6 (Linux 6.12)",
                  host->landlock_abi);
    else
        error_set(planner->err, E_CHILD_PROCESS_CONTAINMENT_UNAVAILABLE,
                  "this kernel's /proc does not list a process's children");
    return fail_hint(planner->err, "add --no-children, or use --backend namespace");
}

int plan_backend(struct planner *planner)
{
    const struct policy *policy = planner->policy;
    const struct host *host = planner->host;

    if (!plan_uses_landlock(planner->plan))
        return 0;
    if (host->landlock_abi < LANDLOCK_ABI_FILES) {
        error_set(planner->err, E_BACKEND_UNAVAILABLE,
                  "Landlock is not in this kernel, is switched off, or is hidden by a filter");
        return fail_hint(planner->err, "use Linux 5.15 or later, with landlock in its lsm= list");
    }
    if (find_unenforceable(policy, host->landlock_abi))
        return planner_fail_unenforceable(planner, find_unenforceable(policy, host->landlock_abi),
                                          NULL);
    if (policy->limits.names_tmp_size) {
        error_set(planner->err, E_LIMIT_UNENFORCEABLE,
                  "the Landlock backend's private directories are on disk, and have no size");
        return fail_hint(planner->err, REMEDY);
    }
    planner->plan->private_directory = host->private_directory;
    return check_containment(planner);
}

static bool hides(const struct entry *entry)
{
    return entry->kind == ENTRY_MASK || entry->kind == ENTRY_COVER || entry->kind == ENTRY_OVERRIDE;
}

static int refuse_inside_writable(struct planner *planner)
{
    const struct plan *plan = planner->plan;

    for (size_t i = 0; i < plan->denies.count; i++)
        if (path_set_find(&planner->writable, plan->denies.items[i]))
            return planner_fail_unenforceable(planner, "deny, inside a writable grant,",
                                              plan->denies.items[i]);
    for (size_t i = plan->entry_count; i-- > 0;) {
        const struct entry *entry = &plan->entries[i];
        if (entry->kind != ENTRY_PIN && entry->kind != ENTRY_PROTECT &&
            !(hides(entry) && path_set_find(&planner->writable, entry->path)))
            continue;
        error_set(planner->err, E_POLICY_UNENFORCEABLE,
                  "the Landlock backend cannot guard %s (%s) inside a writable grant", entry->path,
                  entry->reason);
        return fail_hint(planner->err, "keep it outside the writable grants, or use --backend "
                                       "namespace");
    }
    return 0;
}

struct splitter {
    struct planner *planner;
    struct strings hidden;             /* sorted */
    struct strings hidden_directories; /* likewise */
};

static bool holds_any(const struct strings *sorted, const char *tree)
{
    return path_set_find_within(sorted, tree) != NULL;
}

static int queue_children(struct planner *planner, const struct entry *parent)
{
    struct listing listing;

    if (planner_list(planner, parent->path, &listing) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = planner_join(planner, parent->path, listing.items[i].name);
        struct resolution found;
        if (!path)
            return fail_memory(planner->err);
        if (S_ISLNK(listing.items[i].type))
            continue;
        if (planner_resolve(planner, path, &found) < 0)
            return -1;
        if (!found.cause && found.hop_count == 0 &&
            (S_ISDIR(found.node.mode) || S_ISREG(found.node.mode)) &&
            planner_add(planner, (struct entry){ENTRY_BIND, path, parent->reason,
                                                .node = found.node, .is_optional = true}) < 0)
            return -1;
    }
    return 0;
}

/* Returns whether the entry stays, or -1. Its children go to the end of the list that is walked. */
static int split(struct splitter *splitter, struct entry *entry)
{
    if (entry->kind != ENTRY_BIND || !holds_any(&splitter->hidden, entry->path))
        return 1;
    if (path_set_has(&splitter->hidden, entry->path))
        return 0;
    if (queue_children(splitter->planner, entry) < 0)
        return -1;
    /* Leave to list reaches all the way down too. */
    entry->kind = ENTRY_LISTING;
    return !holds_any(&splitter->hidden_directories, entry->path);
}

static int find_hidden(struct splitter *splitter)
{
    struct planner *planner = splitter->planner;

    for (size_t i = 0; i < planner->plan->entry_count; i++) {
        const struct entry *entry = &planner->plan->entries[i];
        if (hides(entry) &&
            (planner_remember(planner, &splitter->hidden, entry->path) < 0 ||
             (S_ISDIR(entry->node.mode) &&
              planner_remember(planner, &splitter->hidden_directories, entry->path) < 0)))
            return -1;
    }
    path_set_sort(&splitter->hidden);
    path_set_sort(&splitter->hidden_directories);
    return 0;
}

/* Nothing can be made at a host's path. */
static bool can_be_made(const struct plan *plan, const struct entry *entry)
{
    return entry_is_mount(entry) || path_within(entry->path, plan->private_directory);
}

int plan_rules(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct splitter splitter = {planner, .hidden = {0}};
    struct entry *kept = NULL;
    size_t count = 0;

    if (!plan_uses_landlock(plan))
        return 0;
    if (refuse_inside_writable(planner) < 0 || find_hidden(&splitter) < 0)
        return -1;
    for (size_t i = 0; i < plan->entry_count; i++) {
        struct entry entry = plan->entries[i];
        int stays = can_be_made(plan, &entry) ? split(&splitter, &entry) : 0;
        if (stays < 0)
            return -1;
        if (entry.kind == ENTRY_OVERRIDE)
            entry = (struct entry){ENTRY_MASK, entry.path, entry.reason, .node = entry.node};
        if (stays && !(kept = arena_extend(planner->arena, kept, count, sizeof(entry))))
            return fail_memory(planner->err);
        if (stays)
            kept[count++] = entry;
    }
    plan->entries = kept;
    plan->entry_count = count;
    planner_sort(planner);
    return 0;
}
