/*
 * An archive is one entry, the top, whose name is ignored. Numbers are in the host's byte order.
 *
 *   entry = DIRECTORY (ATTRIBUTE | SKIPPED | entry)* END
 *         | FILE (ATTRIBUTE | DATA)* END
 *         | SYMLINK | HARD_LINK | FIFO | WHITEOUT
 */
#pragma once

#include <stdint.h>

#define RECORD_MAX_DATA ((size_t)128 << 10)
#define ATTRIBUTE_PREFIX "user."

enum record_kind {
    RECORD_DIRECTORY = 'd',
    RECORD_FILE = 'f',      /* `number` is 1 if hard links to it may follow */
    RECORD_HARD_LINK = 'h', /* `number` says to which of those files, from 0 */
    RECORD_SYMLINK = 'l',   /* the data is the target */
    RECORD_FIFO = 'p',
    RECORD_WHITEOUT = 'w',
    RECORD_ATTRIBUTE = 'A', /* the data is the value */
    RECORD_DATA = 'D',      /* `number` is the offset */
    RECORD_SKIPPED = 'S',
    RECORD_END = 'E', /* `number` is a file's size */
};

/* The name follows, then the data. */
struct record {
    uint8_t kind;
    uint8_t name_size;
    uint16_t mode;
    uint32_t data_size;
    uint64_t number;
    int64_t seconds;
    uint64_t nanoseconds;
};
