/*
 * Moves a tree of files through a pipe or a file, in a format private to one build of pinfold.
 *
 * Kept: permission bits (no setuid bit; setgid on directories only), modification times, symbolic
 * links, hard links between regular files, and holes. Owners are not kept.
 *
 * Neither side trusts the stream or the tree. Both take one name at a time from an open directory,
 * and follow no link and no "..". A directory that is moved while it is open is finished where it
 * now is. Both need /proc/self/fd, and leave SIGPIPE and SIGXFSZ to the caller.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* How many names a path below the top may have. Each takes a descriptor. */
#define ARCHIVE_MAX_DEPTH 512

/* The memory in which the unpacker keeps the paths of files that have several names. */
#define ARCHIVE_MAX_LINK_MIB 256

enum archive_flags {
    /* pack: leave out mount points below the top, bind mounts too */
    ARCHIVE_ONE_MOUNT = 1 << 0,
    /*
     * For snapshots, on both sides: also FIFOs, whiteouts (character device 0:0) and user.*
     * attributes. What the owner has made unreadable or unsearchable is opened up for the moment
     * and given its mode back.
     */
    ARCHIVE_EXACT = 1 << 1,
};

struct archive_totals {
    uint64_t files;   /* entries other than directories */
    uint64_t bytes;   /* the sizes of regular files, with their holes; once for all hard links */
    uint64_t skipped; /* the unpacker's count includes the packer's */
};

/*
 * Writes `name` in `dir` (a file, a link, or a directory with all below it; "." for `dir` itself)
 * to the blocking descriptor `out`. Below the top it skips sockets and devices, and without
 * ARCHIVE_EXACT also FIFOs and what it may not read. After a failure the stream is cut off: close
 * `out`, or the reader waits for the rest.
 */
int archive_pack(int dir, const char *name, int out, unsigned flags, struct archive_totals *totals,
                 struct error *err) MUST_CHECK;

/*
 * Reads exactly one archive from `in`, and not a byte more, and makes its top as `name` in `dir`
 * ("." merges a directory into `dir` itself). A directory that exists is merged, and gets the
 * stream's mode and time (if it is another user's, where allowed). Anything else is replaced by a
 * rename, but never by a directory, and not a special file at the top. After a failure, the entries
 * that had arrived whole remain.
 */
int archive_unpack(int in, int dir, const char *name, unsigned flags, struct archive_totals *totals,
                   struct error *err) MUST_CHECK;
