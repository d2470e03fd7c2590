/*
 * Landlock as a second layer, for three things that mounts cannot stop: connecting to a host
 * socket that lies in a grant, connecting to the host's abstract sockets when its network is
 * shared, and reopening a passed descriptor, through /proc/self/fd, with more access than it has.
 */
#pragma once

#include "sandbox/linux/ruleset.h"
#include "sandbox/spec.h"

/* Applies what `spec->landlock_abi` has to offer. Call it in the new root. */
int second_layer_apply(const struct sandbox_spec *spec, control_set *applied,
                       struct error *err) MUST_CHECK;
