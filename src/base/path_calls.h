/* What a system call wants of which paths. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum want {
    WANT_LOOK,
    WANT_READ,
    WANT_EXECUTE,
    WANT_CHANGE, /* a file that exists */
    WANT_WRITE,  /* the same, or a new one */
    WANT_CREATE, /* a new name */
    WANT_REMOVE,
    WANT_REPLACE, /* a name, whether or not it exists */
};

struct request {
    int dir;       /* the caller's descriptor that a relative path starts from */
    uint64_t path; /* an address in the caller */
    enum want want;
    bool follows; /* a link at the end */
};

/* Returns how many paths the call names. */
size_t calls_decode(const struct seccomp_data *call, struct request requests[2]);
