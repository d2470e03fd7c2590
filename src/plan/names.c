/* The files by which programs in the sandbox look up names. */
#include "plan/planner.h"

#include "plan/trees.h"

#include <sys/stat.h>

#define LOCAL_REASON "so that localhost resolves"
#define STUB_REASON "so that allowed names resolve"
#define HOSTS "127.0.0.1 localhost pinfold\n::1 localhost\n"
#define NSSWITCH "passwd: files\ngroup: files\nhosts: files dns\n"
#define RESOLV_CONF "nameserver 127.0.0.1\n"

/* Where the host's own file is visible, it stays. */
static int offer(struct planner *planner, const char *path, const char *text, const char *reason)
{
    return planner_add(planner, (struct entry){ENTRY_FILE, path, reason, .text = text});
}

/* Even where the host's own is visible, which may be a link into a /run that is not. */
static int impose(struct planner *planner, const char *path, const char *text)
{
    struct resolution found;

    if (!trees_find(&planner->shown, path))
        return offer(planner, path, text, STUB_REASON);
    if (planner_resolve(planner, path, &found) < 0)
        return -1;
    if (planner_find_escape(planner, &found, found.wanted))
        return 0;
    if (!trees_find(&planner->shown, found.wanted))
        return planner_add_way(planner, &found, STUB_REASON) < 0
                   ? -1
                   : offer(planner, found.wanted, text, STUB_REASON);
    if (found.cause || !S_ISREG(found.node.mode))
        return 0;
    return planner_add(
        planner, (struct entry){ENTRY_OVERRIDE, found.path, STUB_REASON, text, .node = found.node});
}

int plan_name_service(struct planner *planner)
{
    struct plan *plan = planner->plan;

    plan->hostname = "pinfold";
    if (offer(planner, "/etc/nsswitch.conf", NSSWITCH, LOCAL_REASON) < 0)
        return -1;
    if (!network_has_egress(&planner->policy->network)) {
        /* Programs expect the host name to resolve, and the host's own file does not know ours. */
        if (trees_find(&planner->shown, "/etc/hosts"))
            plan->hostname = "localhost";
        return offer(planner, "/etc/hosts", HOSTS, LOCAL_REASON);
    }
    if (impose(planner, "/etc/hosts", HOSTS) < 0 ||
        impose(planner, "/etc/resolv.conf", RESOLV_CONF) < 0)
        return -1;
    return upstream_find(&plan->upstream, planner->host, planner->arena, planner->err);
}
