/*
 * Servers and clients without a network namespace. The monitor makes each stream socket that the
 * command asks for, and keeps a copy until it listens or is connected. (Containers refuse
 * pidfd_getfd.) `listen` is never let through, nor is `connect` unless Landlock judges every kind
 * of address: the monitor makes those calls on its copy. They return what mediate.h says.
 */
#pragma once

#include "base/net/address.h"
#include "sandbox/landlock/mediate.h"

#include <linux/netlink.h>
#include <sys/stat.h>
#include <sys/un.h>

/* The monitor's copy of the address in a call. What lies beyond `size` is zero. */
struct call_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_storage)];
    };
    socklen_t size;
};

/* sockets.c: waits for a moment at most, and then gives CALL_LATER. */
int connect_briefly(int fd, const struct sockaddr *address, socklen_t size);

/* Asks sock_diag, and reads the start of its answer. Sets errno. */
int sockets_ask_kernel(const struct nlmsghdr *question, struct nlmsghdr *answer, size_t size);

/* Whether a socket that the monitor holds made this file. */
bool sockets_have_bound(const struct stat *file);

/* loopback.c: TCP. Preparing a new socket sets errno. */
int loopback_prepare(int fd) MUST_CHECK;
int loopback_bind(const struct mediator *mediator, int fd, const struct call_address *address);
int loopback_listen(const struct mediator *mediator, int fd, int backlog);
int loopback_connect(const struct mediator *mediator, int fd, const struct call_address *address);

/* unix_sockets.c. Landlock judges `bind`. */
int unix_prepare(int fd) MUST_CHECK;
bool unix_is_bound_to(ino_t own, const struct stat *file);
int unix_listen(const struct mediator *mediator, const struct notification *notification, int fd,
                int backlog);
int unix_connect(const struct mediator *mediator, const struct notification *notification, int fd,
                 const struct call_address *address);

/* If the file, which is in a writable grant, is a socket that was just bound: records it. */
void unix_claim_file(int file);
