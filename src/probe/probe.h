/*
 * A probe is an attempt made twice: confined, where it must fail, and with one control off, where
 * it must succeed. docs/probes.md describes each.
 */
#pragma once

#include "confine/launch.h"

#define FINDING_TEXT_SIZE 512

enum probe_state {
    PROBE_NOT_PROVED, /* first, so that it is what a probe that never finished is left with */
    PROBE_PROVED,
    PROBE_UNSUPPORTED,
};

struct finding {
    const char *name;
    const char *path; /* of a finding about the user's policy; else NULL */
    enum probe_state state;
    char text[FINDING_TEXT_SIZE]; /* the evidence, or the reason */
};

struct findings {
    struct error unavailable; /* why no sandbox can be built here; E_NONE if one can */
    size_t count;
    struct finding each[];
};

struct lab;
struct setup;

/* Starts a supervisor for one side of a probe. The tests put wrong ones in lab_runner's place. */
typedef void probe_runner(struct lab *lab, const struct setup *setup, bool confined);
probe_runner lab_runner;

struct probe_request {
    char **own_argv;
    const struct plan *plan; /* the user's, to be proved too; or NULL */
    const char *only;        /* the one probe to run; NULL for all */
    probe_runner *runner;
    int patience_ms; /* for each side of a probe */
};

/* The name of each probe, in order; NULL past the last. */
const char *probe_name(size_t index);

/* Runs the probes, each in processes of its own, and removes all that they made. */
struct findings *probes_run(const struct probe_request *request, struct error *err) MUST_CHECK;
void findings_release(struct findings **findings);
