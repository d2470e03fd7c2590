/*
 * The guard keeps a sandbox's masks and protections in place while the host changes the same tree.
 *
 * When the host renames a file over a mount point, or removes one, the kernel detaches that mount
 * in every other namespace. The guard learns of it from inotify, stops the jobs, has a helper put
 * the mount back, and records whether the file was used meanwhile. It also moves aside what git
 * would obey in a git directory, where no mount can keep a name from appearing.
 */
#pragma once

#include "base/loop.h"
#include "plan/plan.h"

struct result;
struct sandbox;

/* Before the sandbox is built. It gets no guard if its plan has nothing that the host could undo.
 */
int guard_create(struct sandbox *sandbox, struct error *err) MUST_CHECK;

/* Before a command is sent. Only the first call counts. What fails here goes into the result. */
void guard_start(struct sandbox *sandbox);

void guard_watch(struct sandbox *sandbox, struct loop *loop);
void guard_serve(struct sandbox *sandbox);

/* Acts on all that has happened since it was last served. */
void guard_catch_up(struct sandbox *sandbox);

/* Once the sandbox is empty: takes the last events, and lets go of the sandbox's mounts. */
void guard_stop(struct sandbox *sandbox);

/* After guard_stop: adds what did not hold, and what was moved aside. */
void guard_report(struct sandbox *sandbox, struct result *result);

/* Whether the clean `path` is denied or hidden, whenever it came to be there. */
bool guard_would_mask(const struct plan *plan, const char *path);

void guard_release(struct sandbox *sandbox);
