/* The broker's listening sockets: where connections and queries come in. */
#pragma once

#include "egress/broker.h"

/* On the host's loopback. Before the broker is confined, since root may ask for a low port. */
int doors_publish(struct broker *broker, struct error *err) MUST_CHECK;

/* In the sandbox: the proxy, the name stub, and a door for each allowed address. */
int doors_open_inside(struct broker *broker, struct error *err) MUST_CHECK;

void doors_accept(struct broker *broker);

/* Takes the connections that the warden has sent, as clients of the proxy. */
void doors_take_handed(struct broker *broker);

/* Answers queries, and opens the doors of each name that it gives an address for. */
void doors_answer_names(struct broker *broker);

/* Records connections that found no door, by the resets that the kernel answered them with. */
void doors_note_refusals(struct broker *broker);
