#include "workspace/stage/copies.h"

#include "base/io.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

/* A step of FNV-1a, with the high bits folded in. It guards against accidents only. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x100000001b3U;
    return hash ^ hash >> 29;
}

static struct file_state read_layer(const struct store *store, size_t tree, uint64_t *born)
{
    struct file_state state;

    if (file_read_state(store->dir, store_layer_name("upper", tree).text, &state, born) < 0)
        return (struct file_state){0};
    return state;
}

uint64_t copies_identify_layer(const struct store *store, size_t tree)
{
    uint64_t born = 0;
    uint64_t inode = read_layer(store, tree, &born).inode;

    return mix(mix(0, inode), born) | 1;
}

uint64_t copies_shape(const struct item *item)
{
    const struct file_state *file = &item->staged;
    uint64_t hash = item->hides_host;

    /* The parent's path is in the parent's term, and its length tells the depth. */
    hash = mix(hash, strlen(item->path));
    for (const char *next = item->name; *next; next++)
        hash = mix(hash, (unsigned char)*next);
    hash = mix(hash, S_ISCHR(file->mode) ? S_IFCHR : file->mode);
    if (!S_ISREG(file->mode))
        return hash;
    /* tar keeps whole seconds. */
    return mix(mix(mix(hash, file->size), file->links), file->modified / 1000000000U);
}

/*
 * Version 1 has no identity, but the record of a tree's top has the inode of its layer, or 0 if the
 * stage changes its mode. An original must not be refused on that account.
 */
static bool may_be_copy(const struct store *store, size_t index)
{
    const struct staged_tree *tree = &store->manifest.trees[index];

    if (store->manifest.version != 1)
        return tree->identity && tree->identity != copies_identify_layer(store, index);
    const struct record *top = manifest_find(&store->manifest, tree->path);
    if (!top || tree->is_file || (!top->agreed_inode && store->manifest.since != 0))
        return false;
    return top->agreed_inode != read_layer(store, index, NULL).inode;
}

/* Nor has it a shape, but it has a record of each path that the stage deletes. */
static bool has_lost_deletion(const struct manifest *recorded, const struct scan *scan)
{
    const struct manifest found = {.records = scan->records, .record_count = scan->record_count};

    for (size_t i = 0; i < recorded->record_count; i++) {
        const struct record *record = &recorded->records[i];
        struct file_state now;
        if (!record->host.mode || record->agreed_inode || manifest_find(&found, record->path))
            continue;
        OWNED_FD int fd =
            open_resolved(AT_FDCWD, record->path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
        if (file_read_state(fd, "", &now, NULL) == 0 && file_is_unchanged(&record->host, &now))
            return true;
    }
    return false;
}

/* Shapes are taken when a run has ended, so the copy of an unfinished one cannot be checked. */
static bool is_whole(const struct store *store, const struct scan *scan)
{
    const struct manifest *manifest = &store->manifest;

    if (manifest->since != 0)
        return false;
    if (manifest->version == 1)
        return !has_lost_deletion(manifest, scan);
    for (size_t i = 0; i < manifest->tree_count; i++)
        if (may_be_copy(store, i) && manifest->trees[i].shape != scan->shapes[i])
            return false;
    return true;
}

int copies_refuse_partial(struct store *store, struct error *err)
{
    SCOPED(scan_release) struct scan scan = {scan_ignore_item, .skips_protection = true};
    bool is_copy = false;

    for (size_t i = 0; i < store->manifest.tree_count; i++)
        is_copy |= may_be_copy(store, i);
    if (!is_copy)
        return 0;
    if (scan_walk(&scan, store, err) < 0)
        return -1;
    if (is_whole(store, &scan))
        return 0;
    error_set(err, E_STAGE_INVALID,
              "the stage %s is a copy that may have lost deletions, modes, times or links",
              store->path);
    return fail_hint(err, "copy the original after a run has ended, with `cp -a`, "
                          "`tar --xattrs -p` or `rsync -aHX --super`");
}
