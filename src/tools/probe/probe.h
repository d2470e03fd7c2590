/*
 * A probe is an attempt made twice: confined, where it must fail, and with one control off, where
 * it must succeed. docs/probes.md describes each.
 */
#pragma once

#include "sandbox/controls.h"

#define FINDING_TEXT_SIZE 512

enum probe_state {
    PROBE_NOT_PROVED, /* first, so that it is what a probe that never finished is left with */
    PROBE_PROVED,
    PROBE_UNSUPPORTED,
};

/* A set of controls. */
#define PROVES(name) (1ULL << CONTROL_##name)
_Static_assert(CONTROL_COUNT <= 64, "a set of controls must fit a word");

struct finding {
    const char *name;
    const char *path;  /* of a finding about the user's policy; else NULL */
    uint64_t controls; /* that it is about */
    enum probe_state state;
    char text[FINDING_TEXT_SIZE]; /* the evidence, or the reason */
};

struct findings {
    enum backend_kind backend;
    bool has_namespaces;
    struct error unavailable; /* why no sandbox can be built here; E_NONE if one can */
    size_t count;
    struct finding each[];
};

struct fixture;
struct setup;

/* Starts a supervisor for one side of a probe. The tests put wrong ones in fixture_runner's place.
 */
typedef void probe_runner(struct fixture *fixture, const struct setup *setup, bool confined);
probe_runner fixture_runner;

struct probe_request {
    char **own_argv;
    const struct plan *plan; /* the user's, to be proved too; or NULL */
    const char *only;        /* the one probe to run; NULL for all */
    probe_runner *runner;
    int patience_ms;           /* for each side of a probe */
    enum backend_kind backend; /* settled; the plan's, if there is one */
};

/* Runs the probes, each in processes of its own, and removes all that they made. */
struct findings *probes_run(const struct probe_request *request, struct error *err) MUST_CHECK;
void findings_release(struct findings **findings);
