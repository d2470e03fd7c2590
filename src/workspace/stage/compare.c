/* What a scanned path amounts to: a change or none, a conflict, a protected path. */
#include "workspace/stage/scan.h"

#include "base/io.h"
#include "base/path.h"
#include "base/path_set.h"
#include "base/text.h"
#include "workspace/git/commands.h"
#include "workspace/git/directory.h"
#include "workspace/protected_names.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* 1 if the layer's file has this attribute of overlayfs, which a command cannot set; else 0. */
static int has_attribute(int dir, const char *name, const char *attribute, const char *value)
{
    OWNED_FD int fd = file_open(dir, name, O_RDONLY);
    char found[8] = "";

    if (fd < 0)
        return -1;
    if (fgetxattr(fd, attribute, found, value ? sizeof(found) - 1 : 0) < 0)
        return errno == ENODATA ? 0 : -1;
    return !value || strcmp(found, value) == 0;
}

static int read_states(struct item *item, struct sides dirs, uint64_t *born)
{
    const struct file_state *staged = &item->staged;

    if (file_read_state(dirs.host, item->name, &item->host, born) < 0 ||
        file_read_state(dirs.stage, item->name, &item->staged, NULL) < 0)
        return -1;
    item->is_in_layer = staged->mode != 0;
    /* A device is a whiteout, and a socket is dead once its run is over. */
    if (S_ISSOCK(staged->mode) && S_ISSOCK(item->host.mode))
        item->staged = item->host;
    else if (S_ISCHR(staged->mode) || S_ISBLK(staged->mode) || S_ISSOCK(staged->mode))
        item->staged = (struct file_state){0};
    int hides = !S_ISDIR(staged->mode) || (item->parent && item->parent->hides_host)
                    ? 1
                    : has_attribute(dirs.stage, item->name, "user.overlay.opaque", "y");
    item->hides_host = hides > 0;
    return hides < 0 ? -1 : 0;
}

static int sides_agree(const struct item *item, struct sides dirs)
{
    uint64_t mode = item->host.mode;

    if (mode != item->staged.mode && mode != file_safe_mode(&item->staged))
        return 0;
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return 1;
    if (item->host.size != item->staged.size)
        return 0;
    return file_contents_equal(dirs.stage, dirs.host, item->name, S_ISLNK(mode));
}

/* Whether the stage still has what the host had then, whatever the host has done since. */
static bool is_unchanged_in_stage(const struct item *item, const struct record *base)
{
    if (S_ISDIR(item->staged.mode))
        return !base->raced_with_host && base->host.mode == item->staged.mode;
    return base->agreed_inode && base->agreed_inode == item->staged.inode &&
           base->agreed_changed == item->staged.changed;
}

/* For a path that is new to the stage: whether the host has changed it since the run began. */
static int raced_with_host(const struct item *item, uint64_t since, uint64_t born,
                           struct sides dirs)
{
    const struct item *parent = item->parent;

    /* All that the runs wrote has its record by now, so only the host can have put this here. */
    if (item->host.mode && since == 0)
        return 1;
    if (item->host.mode)
        return item->host_moved || (S_ISDIR(item->host.mode) ? born : item->host.changed) > since;
    /* The host removed it if overlayfs once copied it from there, unless the command renamed it. */
    if (parent && (parent->hides_host || parent->host.changed <= since))
        return 0;
    if (!S_ISREG(item->staged.mode) && !S_ISDIR(item->staged.mode))
        return 0;
    return has_attribute(dirs.stage, item->name, "user.overlay.origin", NULL);
}

/* Where names cannot be exchanged, apply removes a file before it puts a directory there. */
static bool is_half_replaced(const struct item *item, const struct manifest *manifest)
{
    return manifest->is_applying && !item->host.mode &&
           S_ISDIR(item->base.host.mode) != S_ISDIR(item->staged.mode);
}

static int compare(struct item *item, const struct manifest *manifest, uint64_t born,
                   struct sides dirs)
{
    const struct record *known = manifest_find(manifest, item->path);
    struct record *base = &item->base;

    *base = known ? *known : (struct record){.host = item->host};
    base->path = item->path;
    bool is_untouched = known && is_unchanged_in_stage(item, known);
    if (is_untouched && file_is_unchanged(&known->host, &item->host))
        return 0;
    int agree = sides_agree(item, dirs);
    if (agree > 0)
        *base = (struct record){item->path, item->host, false, item->staged.inode,
                                item->staged.changed};
    if (agree != 0)
        return agree;
    if (is_untouched) {
        item->host_removed |= S_ISDIR(item->staged.mode) && !S_ISDIR(item->host.mode);
        return 0;
    }
    int raced = known ? 0 : raced_with_host(item, manifest->since, born, dirs);
    if (raced < 0)
        return -1;
    base->raced_with_host |= (uint64_t)raced;
    if (is_half_replaced(item, manifest))
        base->host = item->host;
    item->is_change = true;
    item->is_conflict =
        item->host_removed || base->raced_with_host || !file_is_unchanged(&base->host, &item->host);
    item->host_removed |= item->is_conflict && !S_ISDIR(item->host.mode);
    return 0;
}

static bool has_name(int dir, const char *name)
{
    struct file_state state;

    return file_read_state(dir, name, &state, NULL) < 0 || state.mode;
}

static bool either_has(const void *directory, const char *name)
{
    const struct sides *dirs = directory;

    return has_name(dirs->stage, name) || has_name(dirs->host, name);
}

bool sides_make_git_directory(struct sides dirs)
{
    return git_directory_match(either_has, &dirs) != GIT_DIRECTORY_NO;
}

void path_fold_case(char *path)
{
    for (; *path; path++)
        if (*path >= 'A' && *path <= 'Z')
            *path += 'a' - 'A';
}

/* `path` is the item's, in some case. Each enclosing git directory counts: one can hold another. */
static bool is_protected_name(const struct item *item, const char *path, const char *tree)
{
    bool is_directory = (!item->staged.mode || S_ISDIR(item->staged.mode)) &&
                        (!item->host.mode || S_ISDIR(item->host.mode));

    for (const struct item *above = item->parent; above; above = above->parent)
        if (above->is_git_directory &&
            (S_ISLNK(item->staged.mode) ||
             names_cover(PROTECTED_IN_GIT, path_below(path, above->path))))
            return true;
    return path_has_protected_name(path, tree, is_directory);
}

/* An earlier apply may have brought a config as an ordinary file, which git would now obey. */
static bool completes_repository(const struct item *item, struct sides dirs)
{
    const char *name = item->name;

    if (item->host.mode || (strcmp(name, "HEAD") != 0 && strcmp(name, "objects") != 0) ||
        !item->parent->is_git_directory || strcmp(path_name(item->parent->path), ".git") == 0)
        return false;
    return has_name(dirs.host, "config") || has_name(dirs.host, "config.worktree") ||
           has_name(dirs.host, "commondir") || has_name(dirs.host, "hooks");
}

/* The host's file system may ignore case, though the layer's does not. */
static void set_protection(struct item *item, const struct scan *scan, struct sides dirs)
{
    const struct manifest *manifest = &scan->store->manifest;
    const char *tree = manifest->trees[item->tree].path;
    char *folded = FORMAT(PATH_MAX, "%s", item->path);

    path_fold_case(folded);
    item->has_protected_name =
        item->parent &&
        (item->parent->has_protected_name || is_protected_name(item, item->path, tree) ||
         is_protected_name(item, folded, tree) || completes_repository(item, dirs) ||
         (item->staged.mode && git_operation_file_runs_command(folded, dirs.stage, item->name)));
    /* A link on the way to a protected path decides what is found there. */
    item->is_protected =
        path_set_find(&scan->protected, folded) ||
        (S_ISLNK(item->staged.mode) && path_set_find_within(&scan->protected, folded)) ||
        (item->has_protected_name && !path_set_find(&manifest->unprotected, item->path));
}

int item_compare(struct item *item, const struct scan *scan, struct sides dirs)
{
    const struct manifest *manifest = &scan->store->manifest;
    const struct item *parent = item->parent;
    const struct file_state *host = &item->host;
    uint64_t born = 0;

    if (read_states(item, dirs, &born) < 0)
        return -1;
    if (!parent && !item->is_in_layer)
        return 0;
    /* A new child sets both of a directory's times; a rename or chmod sets only one. */
    item->host_moved =
        parent && (parent->host_moved || (S_ISDIR(host->mode) && host->changed > manifest->since &&
                                          host->changed != host->modified));
    item->host_removed = parent && parent->host_removed;
    if (compare(item, manifest, born, dirs) < 0)
        return -1;
    set_protection(item, scan, dirs);
    return 0;
}
