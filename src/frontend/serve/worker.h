/* One worker of `pinfold serve`: it builds a sandbox, and supervises one request in it. */
#pragma once

#include "frontend/cli/invocation.h"
#include "runtime/fork_server.h"

struct workshop {
    const struct session *session; /* the server's, whose backend is settled */
    char **own_argv;
};

/* Its context is a workshop. */
worker_main worker_work;
