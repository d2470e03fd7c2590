/* Finding pinfold's own cgroup in the hierarchy that has a given controller. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_COUNT
};

/* A set of controllers is an unsigned with these bits. */
#define CONTROLLER_BIT(controller) (1U << (controller))

extern const char *const CONTROLLER_NAMES[CONTROLLER_COUNT];

#define refuse(err, ...) fail(err, E_LIMIT_UNENFORCEABLE, __VA_ARGS__)
#define refuse_errno(err, ...) fail_errno(err, E_LIMIT_UNENFORCEABLE, __VA_ARGS__)

/* The controllers that a list names, whether commas or spaces divide it. */
unsigned controllers_parse(const char *list);

struct hierarchy {
    uint64_t id; /* 0 is cgroup v2 */
    char own[PATH_MAX];
    bool own_is_top; /* of the mount, so that there is no parent to see */
};

/* From the likes of /proc/self/cgroup and /proc/self/mountinfo. Returns whether it is mounted. */
bool hierarchy_parse(struct hierarchy *hierarchy, enum controller controller, FILE *cgroups,
                     FILE *mounts);

int hierarchy_find(struct hierarchy *hierarchy, enum controller controller,
                   struct error *err) MUST_CHECK;
