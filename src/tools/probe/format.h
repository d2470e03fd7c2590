/* Findings for people and for programs, headed by what this host offers. */
#pragma once

#include "base/json.h"
#include "tools/probe/probe.h"

/* Lines longer than `columns` are wrapped, unless that is 0. */
void findings_print(const struct findings *findings, FILE *out, bool colour, unsigned columns);

/* NULL when memory runs out. */
json_t *findings_to_json(const struct findings *findings) MUST_CHECK;

size_t findings_count(const struct findings *findings, enum probe_state state);
