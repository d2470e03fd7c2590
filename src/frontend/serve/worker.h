/* One worker of `pinfold serve`: it builds a sandbox, and runs one request in it. */
#pragma once

#include "frontend/serve/server.h"

/* `socket` is a stream to the server: one request line in, one result line out. */
void worker_main(int socket, const struct service *service);
