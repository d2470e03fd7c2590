/* The state and the steps of making a plan. Private to src/plan. */
#pragma once

#include "plan/plan.h"
#include "plan/resolve.h"

struct grant {
    const char *named; /* absolute, as the policy spells it */
    const char *reason;
    bool writable;
    struct resolution found;
};

struct planner {
    struct plan *plan;
    struct arena *arena;
    const struct policy *policy;
    const struct host *host;
    struct error *err;

    struct grant *grants;
    size_t grant_count;
    /* Sets of trees; see trees.h. */
    struct strings writable;
    /* The same, but only sorted: a link to a parent must not pass for being inside that parent. */
    struct strings write_grants;
    struct strings shown; /* every bind, writable or not */
    struct strings denied;
};

/* planner.c: what the steps share. */
int planner_add(struct planner *planner, struct entry entry) MUST_CHECK;
int planner_remember(struct planner *planner, struct strings *list, const char *text) MUST_CHECK;
int planner_resolve(struct planner *planner, const char *path, struct resolution *found) MUST_CHECK;
int planner_absolute(struct planner *planner, const struct policy_path *path,
                     const char **absolute) MUST_CHECK;
int planner_add_writable(struct planner *planner, const char *path) MUST_CHECK;
void planner_settle_writable(struct planner *planner);
/* Recreates the links on the way to a path. */
int planner_add_way(struct planner *planner, const struct resolution *found,
                    const char *reason) MUST_CHECK;
int planner_add_bind(struct planner *planner, const struct resolution *found, bool writable,
                     const char *reason) MUST_CHECK;
/* Sets the error for a path that was not found, and returns -1. */
int planner_fail_lookup(struct planner *planner, const char *what, const char *named,
                        const struct resolution *found);
/* The link, if any, that lies in a writable tree while `end` does not. */
const struct hop *planner_find_escape(const struct planner *planner, const struct resolution *found,
                                      const char *end);
int planner_refuse_escape(struct planner *planner, const char *named,
                          const struct resolution *found, const char *end) MUST_CHECK;
/* The caller's home directory as it is spelt, or NULL if unknown. */
const char *planner_home(const struct planner *planner);

/* layout.c: where systems keep things. */
bool is_system_directory(const char *path);
bool is_replaced_inside(const char *path);

/* The steps, in the order in which plan_make takes them. */
int plan_workspace(struct planner *planner) MUST_CHECK;      /* grants.c */
int plan_grants(struct planner *planner) MUST_CHECK;         /* grants.c */
int plan_denies(struct planner *planner) MUST_CHECK;         /* masks.c */
int plan_report(struct planner *planner) MUST_CHECK;         /* output.c */
int plan_baseline(struct planner *planner) MUST_CHECK;       /* system.c */
int plan_host(struct planner *planner) MUST_CHECK;           /* system.c */
int plan_secrets(struct planner *planner) MUST_CHECK;        /* secrets.c */
int plan_kernel_mounts(struct planner *planner) MUST_CHECK;  /* secrets.c */
int plan_skeleton(struct planner *planner) MUST_CHECK;       /* skeleton.c */
int plan_home(struct planner *planner) MUST_CHECK;           /* skeleton.c */
int plan_name_service(struct planner *planner) MUST_CHECK;   /* names.c */
int plan_missing_denies(struct planner *planner) MUST_CHECK; /* masks.c */
int plan_order(struct planner *planner) MUST_CHECK;          /* order.c */
int plan_cwd(struct planner *planner) MUST_CHECK;            /* plan.c */
int plan_environment(struct planner *planner) MUST_CHECK;    /* environment.c */

/* masks.c: keeps the links and directories on the way to what was found from being moved. */
int planner_pin_way(struct planner *planner, const struct resolution *found) MUST_CHECK;
/* masks.c: hides what was found, and pins the way to it. */
int planner_add_mask(struct planner *planner, enum entry_kind kind, const struct resolution *found,
                     const char *reason) MUST_CHECK;
