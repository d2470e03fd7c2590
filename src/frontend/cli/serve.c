#include "frontend/cli/cli.h"

#include "base/units.h"
#include "frontend/serve/request.h"
#include "frontend/serve/server.h"

#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_POOL 4

static int read_count(const char *flag, const char *text, size_t least, size_t most, size_t *count,
                      struct error *err)
{
    uint64_t value = *count;

    if (text && (parse_whole(text, most, &value) < 0 || value < least))
        return fail(err, E_USAGE, "--%s takes a whole number from %zu to %zu", flag, least, most);
    *count = MIN(value, most);
    return 0;
}

static size_t count_cores(void)
{
    cpu_set_t set;

    return sched_getaffinity(0, sizeof(set), &set) < 0 ? 1 : (size_t)CPU_COUNT(&set);
}

static int refuse_unshareable(const struct policy *policy, struct error *err)
{
    const char *flag = policy->stage.text                  ? "--stage"
                       : policy->network.publish.count > 0 ? "--publish"
                       : policy->keep_fds.count > 0        ? "--keep-fd"
                                                           : NULL;

    return flag ? fail(err, E_POLICY_INVALID,
                       "%s is for one run at a time, so a server cannot take it", flag)
                : 0;
}

/* The plan is made only to refuse a bad policy at once, and to place the cgroups. */
static int prepare(struct invocation *invocation, struct service *service, struct cgroup **place)
{
    const struct arguments *arguments = &invocation->arguments;
    struct error *err = &invocation->run.result.error;

    if (read_count("pool", arguments->pool, 0, SERVE_MAX_POOL, &service->pool, err) < 0)
        return -1;
    service->jobs = MAX(service->pool, 2 * count_cores());
    if (read_count("jobs", arguments->jobs, 1, SERVE_MAX_JOBS, &service->jobs, err) < 0 ||
        refuse_unshareable(&arguments->policy, err) < 0)
        return -1;
    service->lifeline = invocation->run.options.lifeline ? invocation->run.options.lifeline : -1;
    /* On cgroup v2 a place can be had only now, while the server is one process. */
    if (invocation_plan(invocation) < 0 ||
        sandbox_make_cgroup(&invocation->run.sandbox.plan, place, err) < 0)
        return -1;
    if (*place)
        cgroup_keep_only_place(*place);
    return 0;
}

int serve_main(struct invocation *invocation, bool failed)
{
    struct service service = {&invocation->arguments.policy, &invocation->host,
                              &invocation->platform, DEFAULT_POOL};
    struct cgroup *place = NULL;
    struct error *err = &invocation->run.result.error;

    if (failed || prepare(invocation, &service, &place) < 0) {
        (void)!reply_with_error(STDOUT_FILENO, "null", err);
        return cli_refuse(err, false);
    }
    failed = server_run(&service, err) < 0;
    cgroup_remove(place);
    return failed ? cli_refuse(err, false) : 0;
}
