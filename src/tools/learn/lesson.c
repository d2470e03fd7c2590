#include "tools/learn/learner.h"

#include "policy/options.h"
#include "tools/learn/trial.h"

/* The user's policy with more of the host in sight, and its plan. */
struct outlook {
    struct policy policy;
    struct plan plan;
};

static void outlook_release(struct outlook *outlook)
{
    plan_release(&outlook->plan);
}

static int outlook_make(struct outlook *outlook, const struct policy *own, bool toolchains,
                        bool read_host, const struct learner *learner)
{
    outlook->policy = *own;
    outlook->policy.toolchains |= toolchains;
    outlook->policy.read_host |= read_host;
    return plan_make(&outlook->plan, &outlook->policy, learner->host, learner->err);
}

static int try_plan(const struct learner *learner, struct error *err)
{
    SCOPED(plan_release) struct plan plan = {0};

    return plan_make(&plan, &learner->lesson->policy, learner->host, err);
}

static int add_grants(struct learner *learner, const struct strings *paths, bool writes,
                      bool tries_each)
{
    struct policy *policy = &learner->lesson->policy;
    enum sighting_kind kind = writes ? DENIED_WRITE : DENIED_READ;
    struct error refusal;

    for (size_t i = 0; i < paths->count && i < LESSON_MAX_GRANTS; i++) {
        if (option_set(policy, option_by_key(writes ? "write" : "read"), paths->items[i],
                       BASE_CALLER, &refusal) == 0) {
            if (!tries_each || try_plan(learner, &refusal) == 0)
                continue;
            (writes ? &policy->write : &policy->read)->count--;
        }
        if (learner_refuse(learner, kind, paths->items[i], refusal.message) < 0)
            return -1;
    }
    if (paths->count > LESSON_MAX_GRANTS)
        return learner_refuse(learner, kind, paths->items[LESSON_MAX_GRANTS],
                              "too many paths: this one and those after it are left out");
    return 0;
}

static int add_all_grants(struct learner *learner, bool tries_each)
{
    if (add_grants(learner, &learner->reads, false, tries_each) < 0 ||
        add_grants(learner, &learner->writes, true, tries_each) < 0)
        return -1;
    return add_grants(learner, &learner->aliases, false, tries_each);
}

/* The planner has the last word. If it objects, the grants that it objects to are refused. */
static int learn_grants(struct learner *learner)
{
    struct policy *policy = &learner->lesson->policy;
    size_t own_reads = policy->read.count;
    size_t own_writes = policy->write.count;
    struct error ignored;

    if (add_all_grants(learner, false) < 0)
        return -1;
    if (try_plan(learner, &ignored) == 0)
        return 0;
    policy->read.count = own_reads;
    policy->write.count = own_writes;
    return add_all_grants(learner, true);
}

int lesson_draw(struct lesson *lesson, const struct policy *own, const struct host *host,
                const struct evidence *evidence, struct error *err)
{
    static int (*const STEPS[])(struct learner *) = {
        learn_bounds, learn_toolchains, learn_needs,  learn_roots,
        learn_ways,   learn_hosts,      learn_grants,
    };
    SCOPED(arena_release) struct arena arena = {0};
    SCOPED(outlook_release) struct outlook base = {0};
    SCOPED(outlook_release) struct outlook tools = {0};
    SCOPED(outlook_release) struct outlook wide = {0};
    struct learner learner = {lesson, &arena,     host,        evidence,
                              err,    &base.plan, &tools.plan, .wide = &wide.plan};

    if (policy_derive(&lesson->policy, own, err) < 0 ||
        outlook_make(&base, own, false, false, &learner) < 0 ||
        outlook_make(&tools, own, true, false, &learner) < 0 ||
        outlook_make(&wide, own, true, true, &learner) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(STEPS); i++)
        if (STEPS[i](&learner) < 0)
            return -1;
    return 0;
}

void lesson_release(struct lesson *lesson)
{
    policy_release(&lesson->policy);
}
