/*
 * The process that forks the workers. It is forked before any request is read, so no sandbox starts
 * from memory that holds another's request, and the server never stops to fork.
 */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Runs in a worker, with a stream socket to the server: one request line in, one result line out.
 */
typedef void worker_main(int socket, void *context);

struct fork_server {
    pid_t pid;
    int socket;
};

/* The fork server kills its caller once `lifeline`, unless it is -1, is readable or hung up. */
int fork_server_open(struct fork_server *fork_server, int lifeline, worker_main *work,
                     void *context, struct error *err) MUST_CHECK;

/* Returns a socket to a new worker, which ends when that is closed. */
int fork_server_order(const struct fork_server *fork_server, struct error *err) MUST_CHECK;

/* Waits for all the workers, whose sockets must be closed. */
void fork_server_close(struct fork_server *fork_server);
