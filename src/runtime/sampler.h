/*
 * What a tree uses, as seen in /proc from time to time. Reaping tells neither the memory of several
 * processes together, nor the processor time of one whose parent ignored SIGCHLD.
 */
#pragma once

#include "base/loop.h"
#include "runtime/result.h"

#define SAMPLES_MAX 8192

struct sampled {
    pid_t pid;
    pid_t parent;
    double cpu_ms;
    long memory_kb;
};

struct samples {
    struct sampled *items;
    size_t count;
};

/* Whether /proc lists children, by the numbers that our system calls use. */
bool samples_can_be_taken(void);

/* Lists the descendants of `init` at once, sorted, in room for SAMPLES_MAX. Sets errno. */
int samples_list_tree(struct samples *tree, pid_t init) MUST_CHECK;

/* Zeroed, it is off. */
struct sampler {
    pid_t init;
    bool wants_memory;
    double started_at;
    double due_at;
    double cost_ms;         /* of the round at hand */
    struct samples present; /* what that has found, init first */
    size_t next;            /* the first of them that has not been looked at */
    struct samples past;    /* the round before, sorted */
    double cpu_ms;
    long peak_kb;
};

/* Samples what descends from `init`. */
void sampler_start(struct sampler *sampler, pid_t init, bool wants_memory);

void sampler_watch(const struct sampler *sampler, struct loop *loop);

/* Takes a few milliseconds at most. A large tree takes several turns. */
void sampler_serve(struct sampler *sampler);

/* Raises `usage` to what it has seen, and is off again. */
void sampler_finish(struct sampler *sampler, struct usage *usage);
