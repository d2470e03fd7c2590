/* The kernel's Landlock calls. Failures return -1 and set errno. */
#pragma once

#include "sandbox/controls.h"

#include <linux/landlock.h>

/* The first version of Landlock's interface that has each feature. */
enum {
    LANDLOCK_ABI_FILES = 1,
    LANDLOCK_ABI_RENAME = 2, /* before it, any rule forbids moving files between directories */
    LANDLOCK_ABI_TRUNCATE = 3,
    LANDLOCK_ABI_TCP = 4,
    LANDLOCK_ABI_SCOPES = 6,
    LANDLOCK_ABI_UNIX_PATHS = 9,
};

/* Spelt out, because the headers that we build with may be older than the kernel. */
#define ACCESS_READ LANDLOCK_ACCESS_FS_READ_FILE
#define ACCESS_WRITE LANDLOCK_ACCESS_FS_WRITE_FILE
#define ACCESS_FIRST_ABI ((1ULL << 13) - 1)
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define ACCESS_TCP 3ULL /* to bind and to connect */
#define SCOPE_ABSTRACT_UNIX (1ULL << 0)
#define SCOPE_SIGNAL (1ULL << 1)

/* What a ruleset denies, where no rule allows it. */
struct handled {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
};

struct ruleset {
    int fd;
    uint64_t files;       /* a rule is cut down to these */
    control_set controls; /* that enforcing it applies */
};

/*
 * The version that the kernel reports, lowered to what it then accepts; 0 if it has none, or that
 * is switched off; -1 if asking failed.
 */
int landlock_query_abi(void);

/* Leaves out of `wanted` what this version lacks. */
int ruleset_open(struct ruleset *ruleset, struct handled wanted, int abi) MUST_CHECK;
void ruleset_close(struct ruleset *ruleset);

int ruleset_allow(const struct ruleset *ruleset, int fd, uint64_t access) MUST_CHECK;

/* `path` is clean. No link in it is followed. */
int ruleset_allow_path(const struct ruleset *ruleset, const char *path, uint64_t access) MUST_CHECK;

/* Connecting to the plan's sockets, and reopening the passed descriptors as /dev/stdout and so on.
 */
int ruleset_allow_passed(const struct ruleset *ruleset, const struct plan *plan) MUST_CHECK;

/* Needs no_new_privs. */
int ruleset_enforce(const struct ruleset *ruleset, control_set *applied) MUST_CHECK;
