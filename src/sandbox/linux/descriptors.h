/* The descriptors that the command gets: its three streams, and those that the policy keeps. */
#pragma once

#include "sandbox/namespace/backend.h"

size_t passed_count(const struct policy *policy);

/* The number that the command knows each by. */
int passed_fd(const struct policy *policy, size_t index);

/* Refuses one that is not open, or that would be a way out. */
int descriptors_check(const struct policy *policy, struct error *err) MUST_CHECK;

/* In init: puts the streams in place, and closes all that is not passed, except those that set-up
 * needs. */
int descriptors_arrange(const struct launch *launch, int channel, struct error *err) MUST_CHECK;

/* In the new root: swaps the host's /dev/null and its like, which root could chmod, for ours. */
int descriptors_replace_devices(const struct policy *policy, struct error *err) MUST_CHECK;

/* In the supervisor, once the streams are chosen: sets `passes_protected_file`. */
int descriptors_find_protected(struct launch *launch, struct error *err) MUST_CHECK;

/* In the supervisor: whether the command will own, and so can chmod, a host file it may not write.
 */
bool descriptors_expose_attributes(const struct launch *launch);
