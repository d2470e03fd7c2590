#include "workspace/stage/patch.h"

#include "base/io.h"
#include "base/path.h"
#include "workspace/stage/files.h"
#include "workspace/stage/gitpatch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static unsigned git_mode(const struct mark *mark)
{
    if (S_ISREG(mark->mode))
        return mark->mode & S_IXUSR ? 0100755 : 0100644;
    return S_ISLNK(mark->mode) ? 0120000 : 0;
}

static bool is_in_dot_git(const char *path)
{
    size_t length;

    for (const char *name; (name = path_next(&path, &length));)
        if (span_equals_nocase((struct span){name, length}, ".git"))
            return true;
    return false;
}

static bool is_special(const struct mark *mark)
{
    return mark->mode && !S_ISDIR(mark->mode) && !git_mode(mark);
}

const char *patch_omission(const struct survey *survey, const struct item *item)
{
    const char *workspace = survey->store->manifest.workspace;

    if (!workspace || !path_within(item->path, workspace))
        return "outside the workspace";
    if (is_in_dot_git(path_below(item->path, workspace)))
        return "in .git";
    return is_special(&item->host) || is_special(&item->staged) ? "special files" : NULL;
}

bool patch_is_blocked_by(const struct survey *survey, size_t index)
{
    const struct item *item = survey->items[index];
    const struct item *above = item;

    if (!S_ISDIR(item->host.mode) ||
        (index + 1 < survey->count && survey->items[index + 1]->parent == item))
        return false;
    while (above && !above->staged.mode)
        above = above->parent;
    return above && above != item && git_mode(&above->staged);
}

static int read_version(const struct survey *survey, const struct item *item, enum side side,
                        struct arena *arena, struct version *version)
{
    const struct mark *mark = side == SIDE_HOST ? &item->host : &item->staged;
    const char *name;

    *version = (struct version){git_mode(mark), span_of("")};
    if (!version->mode)
        return 0;
    char *bytes = arena_alloc(arena, S_ISLNK(mark->mode) ? PATH_MAX : mark->size, 1);
    OWNED_FD int dir = bytes ? survey_open_parent(survey, item, side, &name) : -1;
    if (dir < 0)
        return -1;
    if (S_ISLNK(mark->mode)) {
        if (file_read_link(dir, name, bytes) < 0)
            return -1;
        version->bytes = span_of(bytes);
        return 0;
    }
    OWNED_FD int fd = file_open(dir, name, O_RDONLY);
    ssize_t size = fd < 0 ? -1 : read_all(fd, bytes, mark->size);
    if (size < 0)
        return -1;
    version->bytes = (struct span){bytes, (size_t)size};
    return 0;
}

static int print_item(const struct survey *survey, const struct item *item, FILE *out,
                      struct error *err)
{
    SCOPED(arena_release) struct arena arena = {0};
    const char *path = path_below(item->path, survey->store->manifest.workspace);
    const struct version none = {0, span_of("")};
    struct version old;
    struct version fresh;

    if (read_version(survey, item, SIDE_HOST, &arena, &old) < 0 ||
        read_version(survey, item, SIDE_STAGE, &arena, &fresh) < 0)
        return fail_errno(err, E_PATH_INACCESSIBLE, "cannot read %s", item->path);
    /* To git, another type is another file. */
    bool is_retyped = (old.mode ^ fresh.mode) & S_IFMT;
    if ((is_retyped && gitpatch_print(path, old, none, out) < 0) ||
        gitpatch_print(path, is_retyped ? none : old, fresh, out) < 0)
        return fail_memory(err);
    return 0;
}

static bool is_printed(const struct survey *survey, const struct item *item)
{
    return item->is_change && !patch_omission(survey, item);
}

static bool is_too_large(const struct mark *mark)
{
    return S_ISREG(mark->mode) && mark->size > (uint64_t)PATCH_MAX_FILE_MIB << 20;
}

int patch_print(const struct survey *survey, FILE *out, struct error *err)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct item *item = survey->items[i];
        if (!is_printed(survey, item) ||
            !(is_too_large(&item->host) || is_too_large(&item->staged)))
            continue;
        error_set(err, E_STAGE_UNSUPPORTED, "%s is larger than %d MiB, too large for a patch",
                  item->path, PATCH_MAX_FILE_MIB);
        return fail_hint(err, "apply that path by name first, or remove it in another run");
    }
    for (size_t i = 0; i < survey->count && !ferror(out); i++)
        if (is_printed(survey, survey->items[i]) &&
            print_item(survey, survey->items[i], out, err) < 0)
            return -1;
    return 0;
}
