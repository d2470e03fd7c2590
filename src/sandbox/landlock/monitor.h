/*
 * The Landlock backend. Two processes make the sandbox:
 *
 *   monitor  (monitor.c) stands where init would. It makes and removes the private directory, makes
 *           the calls that Landlock cannot judge (desk.c), and ends the tree (tree.c).
 *   ward    its child (ward.c). Confines itself, checks the result and becomes the command.
 */
#pragma once

#include "sandbox/namespace/backend.h"

/* Fills in what planning for this backend needs to know. */
int monitor_describe_host(struct host *host, struct arena *arena, struct error *err) MUST_CHECK;

/* As launch_start. */
int monitor_start(const struct launch *launch, struct sandbox *sandbox,
                  struct error *err) MUST_CHECK;

/* For a monitor that does not obey. */
void monitor_force_end(const struct sandbox *sandbox);

/* In the supervisor, once it has reaped a monitor that did not end well: does that one's last work.
 */
int monitor_take_over(const struct launch *launch, const struct sandbox *sandbox, pid_t broker,
                      struct error *err) MUST_CHECK;
