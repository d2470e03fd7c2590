#include "workspace/collect.h"

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct search {
    const struct collector *collector;
    struct bundle *found;
    struct arena arena;
    void *seen; /* a tree of the paths in `found`, since patterns can overlap */
    size_t files;
    size_t bytes;
    size_t skipped;
    size_t names;
    double deadline;
    bool has_stopped;
    char path[PATH_MAX]; /* that is being looked at */
};

/* One directory's names, each after a letter for its type. */
struct listing {
    struct search *search;
    struct arena arena;
    struct strings names;
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void add(struct search *search, const char *path, const char *reason, struct span content)
{
    const char *copy = arena_copy(&search->arena, path);

    search->found->failed |= !copy || !tsearch(copy, &search->seen, compare_paths);
    bundle_add_text(search->found, path);
    bundle_add_text(search->found, reason);
    bundle_add(search->found, content.data, content.size);
}

static const char *path_at_hand(const struct search *search)
{
    return search->path[0] ? search->path : ".";
}

/* A skipped path that was not listed is counted again for each pattern that matches it. */
static bool is_new(const struct search *search)
{
    return !tfind(path_at_hand(search), &search->seen, compare_paths);
}

static void skip(struct search *search, const char *reason)
{
    if (search->skipped++ < COLLECT_MAX_SKIPPED)
        add(search, path_at_hand(search), reason, (struct span){0});
}

static bool may_go_on(struct search *search)
{
    search->has_stopped |= ++search->names > COLLECT_MAX_NAMES || clock_ms() >= search->deadline;
    return !search->has_stopped;
}

/* The host can take a mask away, and once the command has ended nobody puts it back. */
static const char *find_refusal(const struct search *search, int place)
{
    const struct collector *collector = search->collector;
    char real[PATH_MAX];
    struct stat status;

    if (read_link(collector->own_fds, FORMAT(16, "%d", place), real) < 0)
        return "unreadable";
    if (collector->is_denied(collector->context, real))
        return "denied";
    if (fstat(place, &status) < 0 || status.st_nlink == 0)
        return "unreadable";
    if (!S_ISREG(status.st_mode) || fd_is_kernel_file(place))
        return "not_regular";
    return search->files == COLLECT_MAX_FILES ? "too_many" : NULL;
}

/* Returns why not, or NULL. Only what is known to be a regular file is opened. */
static const char *take_content(struct search *search, int place, size_t size)
{
    const char *refusal = find_refusal(search, place);

    if (refusal || size > COLLECT_MAX_BYTES - search->bytes)
        return refusal ? refusal : "too_large";
    OWNED_FD int fd = openat(search->collector->own_fds, FORMAT(16, "%d", place),
                             O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    OWNED_MEMORY char *data = malloc(size + 1);
    ssize_t length = fd < 0 || !data ? -1 : read_all(fd, data, size);
    if (length < 0)
        return "unreadable";
    add(search, search->path, NULL, (struct span){data, (size_t)length, false});
    search->files++;
    search->bytes += (size_t)length;
    return NULL;
}

/* Returns whether it is a directory, which is left to the caller. */
static bool take(struct search *search)
{
    const char *path = path_at_hand(search);
    OWNED_FD int place = open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_MAGICLINKS);
    struct stat status;

    if (place < 0 || fstat(place, &status) < 0) {
        bool is_absent = (errno == ENOENT || errno == ENOTDIR) && lstat(path, &status) < 0;
        if (!is_absent && is_new(search))
            skip(search, "unreadable");
        return false;
    }
    if (S_ISDIR(status.st_mode))
        return true;
    const char *reason =
        is_new(search) ? take_content(search, place, (size_t)status.st_size) : NULL;
    if (reason)
        skip(search, reason);
    return false;
}

static int add_name(void *context, const char *name, mode_t type)
{
    struct listing *listing = context;
    int letter = S_ISDIR(type) ? 'd' : S_ISLNK(type) ? 'l' : 'f';

    if (!may_go_on(listing->search))
        return ECANCELED;
    return strings_add(&listing->names, &listing->arena,
                       arena_format(&listing->arena, "%c%s", letter, name)) < 0
               ? ENOMEM
               : 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left + 1, *(const char *const *)right + 1);
}

static void list(struct search *search, struct listing *listing)
{
    OWNED_FD int fd = open_resolved(AT_FDCWD, path_at_hand(search), O_RDONLY | O_DIRECTORY,
                                    RESOLVE_NO_MAGICLINKS);
    const char *reason = NULL;

    if (fd < 0)
        reason = errno == ENOENT || errno == ENOTDIR ? NULL : "unreadable";
    else if (fd_is_kernel_file(fd))
        reason = "not_regular";
    else if (visit_directory(fd, add_name, listing) < 0 && !search->has_stopped)
        reason = "unreadable";
    if (reason && is_new(search))
        skip(search, reason);
    if (listing->names.count > 0)
        qsort(listing->names.items, listing->names.count, sizeof(char *), compare_names);
}

static void walk(struct search *search, const char *pattern, bool is_literal);

/* The length of a path bounds the depth. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void descend(struct search *search, const char *name, const char *pattern, bool is_literal)
{
    size_t length = strlen(search->path);
    const char *slash = length > 0 && search->path[length - 1] != '/' ? "/" : "";

    if (length + 1 + strlen(name) >= PATH_MAX) {
        if (is_new(search))
            skip(search, "unreadable");
        return;
    }
    text_append(search->path, PATH_MAX, "%s%s", slash, name);
    walk(search, pattern, is_literal);
    search->path[length] = '\0';
}

/* `pattern` is what has yet to match below the path at hand. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void walk(struct search *search, const char *pattern, bool is_literal)
{
    const char *rest = pattern;
    size_t length;
    const char *start = path_next(&rest, &length);

    if (!start) {
        if (take(search) && is_literal)
            walk(search, "**", false);
        return;
    }
    if (!may_go_on(search))
        return;
    char *wanted = FORMAT(NAME_MAX + 2, "%.*s", (int)length, start);
    if (!strpbrk(wanted, "*?[\\")) {
        if (strcmp(wanted, ".") == 0)
            walk(search, rest, is_literal);
        else
            descend(search, wanted, rest, is_literal);
        return;
    }
    bool is_recursive = strcmp(wanted, "**") == 0;
    bool is_last = rest[strspn(rest, "/")] == '\0';
    struct listing listing = {search};
    if (is_recursive && !is_last)
        walk(search, rest, false);
    list(search, &listing);
    for (size_t i = 0; i < listing.names.count && clock_ms() < search->deadline; i++) {
        char type = listing.names.items[i][0];
        const char *name = listing.names.items[i] + 1;
        if (is_recursive && type == 'd')
            descend(search, name, pattern, false);
        else if (is_last ? fnmatch(wanted, name, 0) == 0
                         : !is_recursive && type != 'f' && fnmatch(wanted, name, 0) == 0)
            descend(search, name, rest, false);
    }
    search->has_stopped |= clock_ms() >= search->deadline;
    arena_release(&listing.arena);
}

static void keep_key(void *key)
{
    (void)key;
}

void collect_matches(const struct collector *collector, const struct strings *patterns,
                     struct bundle *found)
{
    struct search search = {collector, found, .deadline = clock_ms() + COLLECT_MS};

    for (size_t i = 0; i < patterns->count; i++) {
        text_format(search.path, PATH_MAX, "%s", patterns->items[i][0] == '/' ? "/" : "");
        walk(&search, patterns->items[i], true);
        if (!search.has_stopped)
            continue;
        add(&search, patterns->items[i], "search_stopped", (struct span){0});
        search.skipped++;
    }
    bundle_add_text(found, NULL);
    bundle_add(found, &search.skipped, sizeof(search.skipped));
    tdestroy(search.seen, keep_key);
    arena_release(&search.arena);
}
