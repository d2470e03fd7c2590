/*
 * Published ports. The supervisor alone holds the listeners on the host's loopback. It accepts each
 * client, reads none of its bytes, and hands it to the broker, which joins it to the port inside.
 * So nothing here waits for the broker, and the listeners can outlive a sandbox.
 */
#pragma once

#include "base/json.h"
#include "base/loop.h"
#include "base/net/rules.h"

#define PORTS_MAX NETWORK_MAX_RULES

struct sandbox;

struct published {
    struct publication ports; /* with the host's port as it was bound */
    bool was_picked;          /* that was asked for as 0 */
    int listeners[2];         /* on 127.0.0.1, and on ::1 or -1 */
};

/*
 * Starts zeroed. A sandbox has one of its own, which is closed when it stops. To keep the host's
 * ports from one sandbox to the next, point `sandbox->ports` at another between planning and
 * starting each. Clients that come in between wait.
 */
struct ports {
    struct published *items; /* in the order in which they were published */
    size_t count;
    bool has_policy; /* the policy's were published, by the first sandbox to use it */
    int epoll;       /* of the listeners, while there are any */
    short ready;
    double resume_at; /* after descriptors ran out */
};

/*
 * The sandbox has been started. A `host_port` of 0 picks a free one. Publishing the same pair again
 * does nothing. `bound` gets the host's port.
 */
int sandbox_publish(struct sandbox *sandbox, unsigned host_port, unsigned port, unsigned *bound,
                    struct error *err) MUST_CHECK;

/*
 * The host's port refuses connections from now on, and can be bound again. Connections that were
 * accepted go on until an end closes them; those that still waited are reset.
 */
int sandbox_withdraw(struct sandbox *sandbox, unsigned host_port, struct error *err) MUST_CHECK;

/* [{"host_port", "port"}], or NULL when memory runs out. */
json_t *ports_to_json(const struct ports *ports) MUST_CHECK;

/* Closes the listeners, and leaves it zeroed. A fork may do so without harm to its parent's. */
void ports_release(struct ports *ports);

/* For sandbox.c. */
bool ports_can_be_published(const struct sandbox *sandbox);
int ports_publish_policy(struct sandbox *sandbox, struct error *err) MUST_CHECK;
void ports_watch(struct sandbox *sandbox, struct loop *loop);
void ports_serve(struct sandbox *sandbox);
