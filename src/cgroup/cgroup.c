#include "cgroup/cgroup.h"
struct cgroup *cgroup_create(const struct cgroup_limits *l, struct error *err)
{
    (void)l;
    error_set(err, E_LIMIT_UNENFORCEABLE, "no cgroup");
    return 0;
}
void cgroup_get_doors(const struct cgroup *c, int d[CGROUP_MAX_DOORS])
{
    (void)c;
    (void)d;
}
struct pollfd cgroup_want(const struct cgroup *c)
{
    (void)c;
    return (struct pollfd){.fd = -1};
}
bool cgroup_ran_out_of_memory(struct cgroup *c)
{
    (void)c;
    return false;
}
void cgroup_remove(struct cgroup *c)
{
    (void)c;
}
