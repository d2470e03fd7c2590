/*
 * Looks names up on the host, in /etc/hosts and then by DNS, without blocking. It opens its files
 * before the broker is confined, and gets them from the supervisor when they change.
 */
#pragma once

#include "base/error.h"
#include "helpers/egress/config.h"
#include "helpers/egress/name_files.h"

struct resolver {
    struct ares_channeldata *channel;
    int epoll;
    int supervisor; /* BROKER_NAME_FILES */
    bool has_asked; /* and had no answer yet */
    double fresh_until;
    struct {
        int fd; /* until it has been read; else -1 */
        char *text;
        size_t size;
    } files[NAME_FILE_COUNT];
    struct resolv_conf settings;
    struct lookup *lookups;
    bool has_news; /* a look-up has ended; for the caller to clear */
};

int resolver_open(struct resolver *resolver, const char *hosts_file, struct error *err) MUST_CHECK;

/*
 * False while the answer is on its way: ask again when there is news. Only with `searches` are the
 * search domains tried, since they would make an allowed name stand for another.
 */
bool resolver_ask(struct resolver *resolver, const char *name, bool searches,
                  struct answer *answer);

/* Call it when `epoll` is readable, and regularly while there are `lookups`. */
void resolver_work(struct resolver *resolver);
