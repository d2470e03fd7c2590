/* A tool's answer. It is checked, and then passed on as text, so that no number loses a digit. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

#include <stdio.h>

/* Far more than data needs, and less than the parsers of callers can take. */
#define ANSWER_MAX_DEPTH 200

int answer_check(struct span answer, struct error *err) MUST_CHECK;

/*
 * Stars out, in an answer that passed the check, the secrets that its strings spell with escapes.
 * Capture has found those that are written plainly.
 */
int answer_redact(char *answer, size_t size, const struct strings *secrets,
                  struct error *err) MUST_CHECK;

/* Prints an answer that passed the check, as one line of printable ASCII without its newline. */
void answer_print(struct span answer, FILE *out);
