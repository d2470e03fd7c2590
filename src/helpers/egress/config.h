/* The egress broker as the supervisor sees it. Its two sockets are those of sandbox/spec.h. */
#pragma once

#include "base/message.h"
#include "base/net/rules.h"
#include "base/net/upstream.h"

struct broker_config {
    struct network network;
    struct upstream upstream;
    const char *hosts_file;
    bool listens_inside; /* else there is no network namespace, and init hands it each client */
};

void broker_config_pack(struct bundle *bundle, const struct broker_config *config);

/* The lists and texts point into the bundle. */
struct broker_config broker_config_unpack(struct bundle *bundle);

/* Serves until init has gone. `once_confined` is NULL, except in a probe. */
_Noreturn void broker_main(void (*once_confined)(void));
