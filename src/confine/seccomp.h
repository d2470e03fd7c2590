/* Loading the system-call filters that filters/rules.c describes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "confine/filters/bpf.h"
#include "confine/filters/stages.h"

/* `stages` is a union of WITH(STAGE_...). */
void seccomp_compose(unsigned stages, struct bpf_program *program);

/* Needs no_new_privs. Filters add up, and none can be taken off. */
int seccomp_apply(unsigned stages, struct error *err) MUST_CHECK;

/*
 * The same for a filter that hands calls to a listener, whose descriptor it returns. With
 * `with_refusals` those go there too, to be answered as bpf_run says; without a listener they fail.
 */
int seccomp_apply_listened(unsigned stages, bool with_refusals, struct error *err) MUST_CHECK;

/* Empty for a call that has no name. */
struct span seccomp_call_name(int number);
