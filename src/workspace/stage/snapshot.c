#include "workspace/stage/snapshot.h"

#include "base/io.h"
#include "base/remove_tree.h"
#include "base/text.h"
#include "workspace/archive/archive.h"
#include "workspace/stage/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

static int pack(struct store *store, int file, void *unused, struct error *err)
{
    (void)unused;
    return archive_pack(store->dir, ".", file, ARCHIVE_EXACT, &(struct archive_totals){0}, err);
}

int store_pack(struct store *store, int file, struct error *err)
{
    return store_work(store, pack, file, NULL, err);
}

static int replace_layers(const struct store *store, int from, size_t old_count)
{
    for (size_t i = 0; i < old_count || i < store->manifest.tree_count; i++) {
        struct store_name upper = store_layer_name("upper", i);
        struct store_name work = store_layer_name("work", i);
        if (remove_tree(store->dir, upper.text) < 0 || remove_tree(store->dir, work.text) < 0)
            return -1;
        if (i < store->manifest.tree_count &&
            (renameat(from, upper.text, store->dir, upper.text) < 0 ||
             mkdirat(store->dir, work.text, S_IRWXU) < 0))
            return -1;
    }
    return 0;
}

/* The copy is whole, so its layers get no identity by which a scan would doubt that. */
static int unpack(struct store *store, int file, void *unused, struct error *err)
{
    struct store copy = {.path = store->path};
    size_t old_count = store->manifest.tree_count;

    (void)unused;
    if (remove_tree(store->dir, STORE_TRASH) < 0)
        return fail_setup(err, "cannot clear the stage %s", store->path);
    if (archive_unpack(file, store->dir, STORE_TRASH, ARCHIVE_EXACT, &(struct archive_totals){0},
                       err) < 0) {
        (void)!remove_tree(store->dir, STORE_TRASH);
        return -1;
    }
    copy.dir = file_open(store->dir, STORE_TRASH, O_RDONLY | O_DIRECTORY);
    if (store_load(&copy, err) < 0 || store_disown_layers(store, err) < 0)
        return -1;
    store->manifest = copy.manifest;
    store->manifest.since = 0;
    for (size_t i = 0; i < store->manifest.tree_count; i++)
        store->manifest.trees[i].identity = 0;
    if (replace_layers(store, copy.dir, old_count) < 0 || remove_tree(store->dir, STORE_TRASH) < 0)
        return fail_setup(err, "cannot replace the layers of the stage %s", store->path);
    return store_save(store, err);
}

int store_unpack(struct store *store, int file, struct error *err)
{
    return store_work(store, unpack, file, NULL, err) < 0 ? -1 : store_load(store, err);
}

static int unpack_tree(struct store *store, int file, void *unused, struct error *err)
{
    struct store_name upper = store_layer_name("upper", 0);
    struct store_name empty = store_layer_name("work", 0);
    struct staged_tree tree = {FORMAT(PATH_MAX, "%s/%s", store->path, empty.text)};

    (void)unused;
    if (archive_unpack(file, store->dir, upper.text, 0, &(struct archive_totals){0}, err) < 0 ||
        manifest_add_tree(&store->manifest, tree, &store->arena, err) < 0)
        return -1;
    if (mkdirat(store->dir, empty.text, S_IRWXU) < 0 ||
        fchmodat(store->dir, upper.text, S_IRWXU, 0) < 0)
        return fail_setup(err, "cannot make a layer in the stage %s", store->path);
    store->manifest.workspace = tree.path;
    return store_save(store, err);
}

int store_unpack_tree(struct store *store, int file, struct error *err)
{
    return store_work(store, unpack_tree, file, NULL, err) < 0 ? -1 : store_load(store, err);
}

static int seal(void *scan, const struct item *item, struct error *err)
{
    if (!item->parent || !S_ISDIR(item->staged.mode) || item->host.mode ||
        !S_ISDIR(item->parent->host.mode))
        return 0;
    OWNED_FD int parent = item_open_parent(scan, item, SIDE_STAGE);
    OWNED_FD int dir = parent < 0 ? -1 : file_open(parent, item->name, O_RDONLY | O_DIRECTORY);
    if (dir < 0 || fsetxattr(dir, OPAQUE_ATTRIBUTE, "y", 1, 0) < 0)
        return fail_errno(err, E_APPLY_FAILED, "cannot mark %s in the stage", item->path);
    return 0;
}

static int seal_all(struct store *store, int unused_file, void *unused, struct error *err)
{
    SCOPED(scan_release)
    struct scan scan = {seal, &scan, .skips_new_trees = true, .skips_protection = true,
                        .skips_records = true};

    (void)unused_file, (void)unused;
    return scan_walk(&scan, store, err);
}

int store_seal_new_directories(struct store *store, struct error *err)
{
    return store_work(store, seal_all, -1, NULL, err);
}
