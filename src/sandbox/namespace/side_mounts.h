/*
 * Mounts in the sandbox's own directory that stand for an entry, and that the command has no use
 * for. `number` is the entry's index in the plan. Each function sets errno.
 */
#pragma once

#include "plan/plan.h"

/* Keeps a directory in its place. `tree` is an unattached mount of it. */
int pin_directory(int root, size_t number, int tree) MUST_CHECK;

/* The guard copies this when the host has detached the entry's mount, whatever its kind. */
int keep_copy(int root, size_t number, const struct entry *entry, int mount) MUST_CHECK;
