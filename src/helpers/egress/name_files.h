/* What /etc/hosts and /etc/resolv.conf say. No I/O. */
#pragma once

#include "base/net/target.h"

#define RESOLVER_MAX_ADDRESSES 8
#define RESOLVER_MAX_SERVERS 8
#define RESOLVER_MAX_DOMAINS 32

struct answer {
    struct address addresses[RESOLVER_MAX_ADDRESSES]; /* IPv4 first */
    size_t count;
    const char *failure; /* why there are none */
};

struct resolv_conf {
    char servers[RESOLVER_MAX_SERVERS * INET6_ADDRSTRLEN]; /* at least one, with commas between */
    char domains[RESOLVER_MAX_DOMAINS][MAX_HOST_NAME + 1];
    size_t domain_count;
};

void answer_add(struct answer *answer, struct address address);

/* Adds what a hosts file gives for the name. */
void hosts_find(struct span hosts, const char *name, struct answer *answer);

void resolv_conf_parse(struct span text, struct resolv_conf *settings);
