/* The system-call filters as data. compile.c turns them into BPF when pinfold is built. */
#pragma once

#include <seccomp.h>

struct rule {
    const char *calls; /* names, separated by spaces; "name?" may be unknown to libseccomp */
    uint32_t action;
    struct scmp_arg_cmp conditions[3]; /* all must hold */
};

/* A call that a stage allows goes on to the next stage. */
struct stage {
    const char *only; /* the one call that the stage judges, or NULL for all */
    uint32_t otherwise;
    const struct rule *rules; /* ends with one whose `calls` is NULL */
};

struct filter {
    const char *name;
    const struct stage *stages; /* ends with one whose `rules` is NULL */
};

/* Ends with one whose `name` is NULL. */
extern const struct filter FILTERS[];
