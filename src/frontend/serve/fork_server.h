/*
 * The process that forks the workers. It is forked before any request is read, so no sandbox starts
 * from memory that holds another's request, and the server never stops to fork.
 */
#pragma once

#include "base/child.h"
#include "frontend/serve/server.h"

/* It kills its caller once the service's lifeline is readable or hung up. */
int fork_server_open(struct child *fork_server, const struct service *service,
                     struct error *err) MUST_CHECK;

/* Returns a socket to a new worker, which ends when that is closed. */
int fork_server_order(const struct child *fork_server, struct error *err) MUST_CHECK;

/* worker.c: `socket` is a stream to the server; one request line in, one result line out. */
void worker_main(int socket, const struct service *service);
