#include "workspace/stage/store.h"

#include "base/io.h"
#include "base/remove_tree.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MANIFEST STORE_MANIFEST
#define NEXT_MANIFEST "manifest.next"
#define LOCK_TIMEOUT_MS 300

struct store_name store_layer_name(const char *layer, size_t tree)
{
    struct store_name name = {""};

    text_append(name.text, sizeof(name.text), "%s-%zu", layer, tree);
    return name;
}

/* The processes of a pinfold that was killed a moment ago may hold the lock still. */
static int lock(const struct store *store, enum store_use use, struct error *err)
{
    int operation = (use == STORE_READ ? LOCK_SH : LOCK_EX) | LOCK_NB;

    for (int waited = 0; flock(store->dir, operation) < 0; waited += 10) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, E_STAGE_UNSUPPORTED, "cannot lock the stage %s", store->path);
        if (waited >= LOCK_TIMEOUT_MS)
            return fail(err, E_STAGE_BUSY, "another pinfold is using the stage %s", store->path);
        usleep(10000);
    }
    return 0;
}

/* The kernel mounts an overlay on a file system that lacks these, and fails only later. */
static const char *find_missing_feature(int dir)
{
    struct statfs system;

    if (fstatfs(dir, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC) {
        errno = EOPNOTSUPP;
        return "it is an overlay itself";
    }
    if (fsetxattr(dir, "user.pinfold", "y", 1, 0) < 0 || fremovexattr(dir, "user.pinfold") < 0)
        return "it takes no user.* attribute";
    if (remove_tree(dir, STORE_TRASH) < 0 || mknodat(dir, STORE_TRASH, S_IFCHR, 0) < 0)
        return "it takes no whiteout";
    int renamed = renameat2(dir, STORE_TRASH, dir, NEXT_MANIFEST, RENAME_WHITEOUT);
    int cause = errno;
    if (remove_tree(dir, STORE_TRASH) < 0 || remove_tree(dir, NEXT_MANIFEST) < 0)
        return "a whiteout cannot be removed";
    errno = cause;
    return renamed < 0 ? "it cannot rename with a whiteout" : NULL;
}

static int check_file_system(const struct store *store, struct error *err)
{
    const char *missing = find_missing_feature(store->dir);

    if (!missing)
        return 0;
    return fail_errno(err, E_STAGE_UNSUPPORTED, "the file system of %s cannot hold a stage: %s",
                      store->path, missing);
}

static int not_a_stage(const struct store *store, struct error *err)
{
    error_set(err, E_STAGE_INVALID, "%s is not a stage", store->path);
    return fail_hint(err, "`pinfold run --stage DIR` makes one, in a new or empty directory");
}

/* What a pinfold leaves that is killed before its first manifest is in place. */
static bool is_leftover(const struct store *store, const char *name)
{
    struct stat status;

    if (strcmp(name, STORE_TRASH) != 0 && strcmp(name, NEXT_MANIFEST) != 0)
        return false;
    return fstatat(store->dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (S_ISCHR(status.st_mode) || (S_ISREG(status.st_mode) && !strcmp(name, NEXT_MANIFEST)));
}

static int create(struct store *store, struct error *err)
{
    struct manifest *manifest = &store->manifest;
    struct strings names = {0};

    if (list_directory(store->dir, &store->arena, &names) < 0)
        return fail_errno(err, E_STAGE_INVALID, "cannot list %s", store->path);
    for (size_t i = 0; i < names.count; i++)
        if (!is_leftover(store, names.items[i]))
            return not_a_stage(store, err);
    /* Files in the layers would inherit a default ACL, and it would override the umask. */
    (void)fremovexattr(store->dir, "system.posix_acl_default");
    if (fchmod(store->dir, S_IRWXU) < 0 || fchown(store->dir, (uid_t)-1, getegid()) < 0 ||
        getrandom(&manifest->id, sizeof(manifest->id), 0) < 0)
        return fail_setup(err, "cannot make the stage %s", store->path);
    return check_file_system(store, err) < 0 ? -1 : store_save(store, err);
}

static int load(struct store *store, int fd, enum store_use use, struct error *err)
{
    char magic[sizeof(MANIFEST_MAGIC)] = "";
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 ||
        (S_ISREG(status.st_mode) && pread(fd, magic, sizeof(magic) - 1, 0) < 0))
        return fail_errno(err, E_STAGE_INVALID, "cannot read the stage %s", store->path);
    if (strcmp(magic, MANIFEST_MAGIC) != 0)
        return not_a_stage(store, err);
    char *bytes = arena_alloc(&store->arena, (size_t)status.st_size, 1);
    if (!bytes)
        return fail_memory(err);
    ssize_t size = read_all(fd, bytes, (size_t)status.st_size);
    if (size < 0)
        return fail_errno(err, E_STAGE_INVALID, "cannot read the stage %s", store->path);
    if (manifest_parse(&store->manifest, (struct span){bytes, (size_t)size}, &store->arena, err) ==
        0)
        return 0;
    store->manifest = (struct manifest){0};
    return use == STORE_DISCARD ? 0 : fail_context(err, "the stage %s", store->path);
}

static int open_manifest(const struct store *store)
{
    return openat(store->dir, MANIFEST, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

int store_load(struct store *store, struct error *err)
{
    OWNED_FD int fd = open_manifest(store);

    return load(store, fd, STORE_WRITE, err);
}

static int open_locked(struct store *store, enum store_use use, struct error *err)
{
    struct stat status;

    store->dir = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0 || fstat(store->dir, &status) < 0)
        return fail_errno(err, E_STAGE_INVALID, "cannot open the stage %s", store->path);
    if (status.st_uid != geteuid())
        return fail(err, E_STAGE_INVALID, "%s belongs to another user", store->path);
    if (lock(store, use, err) < 0)
        return -1;
    OWNED_FD int fd = open_manifest(store);
    if (fd < 0 && (errno == ENOENT || errno == ELOOP))
        return use == STORE_CREATE ? create(store, err) : not_a_stage(store, err);
    if (load(store, fd, use, err) < 0)
        return -1;
    if (use != STORE_DISCARD && (status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail(err, E_STAGE_INVALID, "others can write to the stage %s", store->path);
    return use == STORE_CREATE ? check_file_system(store, err) : 0;
}

int store_open(struct store *store, const char *path, enum store_use use, struct error *err)
{
    bool is_new = use == STORE_CREATE && mkdir(path, S_IRWXU) == 0;

    if (use == STORE_CREATE && !is_new && errno != EEXIST)
        return fail_errno(err, E_STAGE_INVALID, "cannot make the stage %s", path);
    store->path = path;
    if (open_locked(store, use, err) == 0) {
        snprintf(store->temporary_name, sizeof(store->temporary_name), ".pinfold-%016" PRIx64,
                 store->manifest.id);
        return 0;
    }
    if (is_new && err->code != E_STAGE_BUSY)
        (void)rmdir(path);
    return -1;
}

void store_close(struct store *store)
{
    fd_close(&store->dir);
    arena_release(&store->arena);
    store->manifest = (struct manifest){0};
}

static int write_manifest(const struct store *store)
{
    OWNED_FD int fd = remove_tree(store->dir, NEXT_MANIFEST) < 0
                          ? -1
                          : openat(store->dir, NEXT_MANIFEST,
                                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

    if (!out)
        return -1;
    int file = fd_take(&fd);
    manifest_print(&store->manifest, out);
    bool failed = fflush(out) != 0 || ferror(out) || (!store->is_volatile && fsync(file) < 0);
    return fclose(out) != 0 || failed ? -1 : 0;
}

int store_save(const struct store *store, struct error *err)
{
    if (store->is_temporary || (write_manifest(store) == 0 &&
                                renameat(store->dir, NEXT_MANIFEST, store->dir, MANIFEST) == 0 &&
                                (store->is_volatile || fsync(store->dir) == 0)))
        return 0;
    error_set_errno(err, E_SETUP_FAILED, "cannot write the manifest of the stage %s", store->path);
    (void)unlinkat(store->dir, NEXT_MANIFEST, 0);
    return -1;
}

/* It is the last character of the manifest's second line. */
static int overwrite_applying(const struct store *store, bool is_applying)
{
    OWNED_FD int fd = openat(store->dir, MANIFEST, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    char start[128] = "";

    if (fd < 0 || read_all(fd, start, sizeof(start) - 1) < 0)
        return -1;
    const char *first = strchr(start, '\n');
    const char *second = first ? strchr(first + 1, '\n') : NULL;
    if (!second || pwrite(fd, is_applying ? "1" : "0", 1, second - 1 - start) != 1)
        return -1;
    return fsync(fd);
}

int store_save_applying(struct store *store, bool is_applying, struct error *err)
{
    store->manifest.is_applying = is_applying;
    store->manifest.since = 0;
    if (store_save(store, err) == 0)
        return 0;
    return err->cause == ENOSPC || err->cause == EDQUOT ? overwrite_applying(store, is_applying)
                                                        : -1;
}

static bool is_layer(const char *name, const char *prefix)
{
    if (!text_starts_with(name, prefix))
        return false;
    const char *number = name + strlen(prefix);
    return *number && !number[strspn(number, "0123456789")];
}

/* Any command can write a manifest, into a directory that is full of the user's files. */
static int refuse_foreign_files(const struct store *store, const struct strings *names,
                                struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (strcmp(name, MANIFEST) == 0 || strcmp(name, NEXT_MANIFEST) == 0 ||
            strcmp(name, STORE_TRASH) == 0 || is_layer(name, "upper-") || is_layer(name, "work-") ||
            is_layer(name, "old-"))
            continue;
        error_set(err, E_STAGE_INVALID, "%s holds %s, which is no part of a stage", store->path,
                  name);
        return fail_hint(err, "if the directory is a stage, move that out of it first");
    }
    return 0;
}

/* Half a layer must not pass for the stage's changes. */
int store_disown_layers(const struct store *store, struct error *err)
{
    if (write_text(store->dir, MANIFEST, MANIFEST_MAGIC "discarded\n") < 0 && errno != ENOSPC)
        return fail_setup(err, "cannot empty the stage %s", store->path);
    return 0;
}

int store_remove(struct store *store, struct error *err)
{
    OWNED_MEMORY char *real = realpath(store->path, NULL);
    struct strings names = {0};

    if (!real || list_directory(store->dir, &store->arena, &names) < 0)
        return fail_setup(err, "cannot remove the stage %s", store->path);
    if (refuse_foreign_files(store, &names, err) < 0 || store_disown_layers(store, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], MANIFEST) != 0 && remove_tree(store->dir, names.items[i]) < 0)
            return fail_setup(err, "cannot remove %s/%s", store->path, names.items[i]);
    if (unlinkat(store->dir, MANIFEST, 0) < 0 || (rmdir(real) < 0 && errno != EBUSY))
        return fail_setup(err, "cannot remove the stage %s", store->path);
    return 0;
}
