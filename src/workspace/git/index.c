#include "workspace/git/index.h"

#include <string.h>

#define TYPE_BITS 0170000
#define TYPE_SUBMODULE 0160000
#define FLAG_EXTENDED 0x4000
#define PREFIX_VERSION 4

bool git_index_open(struct git_index *index, struct span bytes, size_t hash_size)
{
    bool has_signature = span_take_prefix_nocase(&bytes, "DIRC");
    uint32_t version = span_take_number(&bytes, 4);
    uint32_t count = span_take_number(&bytes, 4);

    *index = (struct git_index){bytes, version, count, hash_size, "", 0};
    return has_signature && !bytes.overrun && version >= 2 && version <= PREFIX_VERSION;
}

/* How much of the last path to drop, in git's encoding of offsets. */
static size_t take_drop(struct span *rest)
{
    uint32_t byte = span_take_number(rest, 1);
    size_t drop = byte & 0x7f;

    while ((byte & 0x80) && drop < PATH_MAX) {
        byte = span_take_number(rest, 1);
        drop = (drop + 1) << 7 | (byte & 0x7f);
    }
    return drop;
}

static bool take_path(struct git_index *index)
{
    struct span *rest = &index->rest;
    size_t drop = index->version == PREFIX_VERSION ? take_drop(rest) : index->path_size;
    size_t size = strnlen(rest->data, rest->size);

    if (drop > index->path_size || index->path_size - drop + size >= sizeof(index->path))
        return false;
    index->path_size -= drop;
    memcpy(index->path + index->path_size, span_take(rest, size).data, size);
    index->path_size += size;
    index->path[index->path_size] = '\0';
    span_take(rest, 1);
    return !rest->overrun;
}

bool git_index_next_submodule(struct git_index *index)
{
    struct span *rest = &index->rest;

    while (index->left > 0) {
        size_t before = rest->size;
        span_take(rest, 24); /* times, device and inode */
        uint32_t mode = span_take_number(rest, 4);
        span_take(rest, 12 + index->hash_size); /* owner, size and object */
        if (span_take_number(rest, 2) & FLAG_EXTENDED)
            span_take(rest, 2);
        if (!take_path(index))
            return false;
        if (index->version != PREFIX_VERSION)
            span_take(rest, (8 - (before - rest->size) % 8) % 8);
        index->left--;
        if ((mode & TYPE_BITS) == TYPE_SUBMODULE)
            return true;
    }
    return false;
}
