/*
 * Looks names up on the host, in /etc/hosts and then by DNS, without blocking. Names are taken as
 * they are: no search domain is tried. It opens its files once, before the broker is confined.
 */
#pragma once

#include "base/error.h"
#include "base/net/target.h"

#define RESOLVER_MAX_ADDRESSES 8

struct answer {
    struct address addresses[RESOLVER_MAX_ADDRESSES]; /* IPv4 first */
    size_t count;
    const char *failure; /* why there are none */
};

struct resolver {
    struct ares_channeldata *channel;
    int epoll;
    int hosts_file; /* until it has been read */
    char *hosts;
    size_t hosts_size;
    struct lookup *lookups;
    bool has_news; /* a look-up has ended; for the caller to clear */
};

int resolver_open(struct resolver *resolver, const char *hosts_file, struct error *err) MUST_CHECK;

/* False while the answer is on its way: ask again when there is news. */
bool resolver_ask(struct resolver *resolver, const char *name, struct answer *answer);

/* Call it when `epoll` is readable, and regularly while there are `lookups`. */
void resolver_work(struct resolver *resolver);

/* Adds what a hosts file gives for the name. */
void hosts_find(struct span hosts, const char *name, struct answer *answer);
