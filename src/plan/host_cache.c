#include "plan/host_cache.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define FIRST_SLOTS 256

/* A directory, link or file whose content was used. A change to that moves its change time. */
struct stamp {
    const char *path;
    int flags;
    int cause;
    struct node node;
    struct timespec changed;
    const struct answer *witness;
};

/*
 * While a directory's change time stands, each name in it is still the same file, or still absent.
 * So the directory is the witness for those, and one look at it saves a look at each.
 */
struct answer {
    const char *path;
    int cause;
    struct node node;
    const struct answer *witness; /* or NULL */

    enum {
        UNASKED,
        UNFIT,
        SWORN,
        UNCHANGED
    } as_witness;
    struct stamp stamp; /* of a witness, from before any name in it was looked up */
};

struct cache_state {
    struct arena arena;
    struct answer **slots; /* a hash table, at most half full */
    size_t slot_count;
    size_t answer_count;

    bool for_later;
    bool is_unsure;
    dev_t root_device;
    struct stamp *stamps;
    size_t stamp_count;
};

static struct answer **find_slot(struct answer **slots, size_t count, const char *path)
{
    size_t at = text_hash(path) & (count - 1);

    while (slots[at] && strcmp(slots[at]->path, path) != 0)
        at = (at + 1) & (count - 1);
    return &slots[at];
}

static int grow(struct cache_state *state)
{
    size_t count = state->slot_count ? 4 * state->slot_count : FIRST_SLOTS;
    struct answer **slots = arena_alloc(&state->arena, count, sizeof(struct answer *));

    if (!slots)
        return -1;
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i])
            *find_slot(slots, count, state->slots[i]->path) = state->slots[i];
    state->slots = slots;
    state->slot_count = count;
    return 0;
}

static struct stamp read_stamp(const char *path, int flags)
{
    struct stat status = {0};
    int cause = fstatat(AT_FDCWD, path, &status, flags) < 0 ? errno : 0;

    return (struct stamp){
        path, flags, cause, {status.st_mode, status.st_dev, status.st_ino}, status.st_ctim, NULL};
}

/* Times are coarse: a second change within the same tick, or second, would not show. */
static bool is_recent(struct timespec changed)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_REALTIME, &now);
    double age =
        (double)(now.tv_sec - changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
    return age < (changed.tv_nsec ? 0.02 : 2.0);
}

/* Shared and network file systems can be careless with times, so only the system's own count. */
static void swear_in(const struct cache_state *state, struct answer *directory)
{
    const struct node *node = &directory->stamp.node;

    directory->stamp = read_stamp(directory->path, AT_SYMLINK_NOFOLLOW);
    bool is_fit = S_ISDIR(node->mode) && node_equals(node, &directory->node) &&
                  (node->device == state->root_device || strcmp(directory->path, "/dev") == 0);
    directory->as_witness = is_fit && !is_recent(directory->stamp.changed) ? SWORN : UNFIT;
}

static const struct answer *find_witness(const struct cache_state *state, const char *path)
{
    char parent[PATH_MAX];

    if (!state->for_later || !state->slots || path[0] != '/' || strlen(path) >= sizeof(parent))
        return NULL;
    memcpy(parent, path, strlen(path) + 1);
    path_cut_name(parent);
    struct answer *directory = *find_slot(state->slots, state->slot_count, parent);
    if (directory && directory->as_witness == UNASKED)
        swear_in(state, directory);
    return directory;
}

/* NULL without memory. */
static const struct answer *look_up(const struct host_cache *cache, const char *path)
{
    struct cache_state *state = cache->state;

    if (2 * state->answer_count >= state->slot_count && grow(state) < 0)
        return NULL;
    struct answer **slot = find_slot(state->slots, state->slot_count, path);
    if (!*slot) {
        struct answer *answer = arena_alloc(&state->arena, 1, sizeof(*answer));
        if (!answer || !(answer->path = arena_copy(&state->arena, path)))
            return NULL;
        answer->witness = find_witness(state, path);
        answer->cause = cache->real->inspect(cache->real, path, &answer->node);
        state->answer_count++;
        *slot = answer;
    }
    return *slot;
}

static int inspect(const struct host *host, const char *path, struct node *node)
{
    const struct answer *answer = look_up((const struct host_cache *)host, path);

    if (answer && !answer->cause)
        *node = answer->node;
    return answer ? answer->cause : ENOMEM;
}

/* Before the content is read, so that a change in between counts. */
static const struct host *note(const struct host *host, const char *path, int flags, bool is_link)
{
    const struct host_cache *cache = (const struct host_cache *)host;
    struct cache_state *state = cache->state;

    if (!state->for_later)
        return cache->real;
    struct stamp *stamps =
        arena_extend(&state->arena, state->stamps, state->stamp_count, sizeof(*stamps));
    const char *copy = arena_copy(&state->arena, path);
    if (!stamps || !copy) {
        state->is_unsure = true;
        return cache->real;
    }
    state->stamps = stamps;
    /* Only a link cannot be changed in place. */
    const struct answer *witness = is_link ? find_witness(state, path) : NULL;
    stamps[state->stamp_count] = read_stamp(copy, flags);
    stamps[state->stamp_count].witness = witness;
    state->is_unsure |= is_recent(stamps[state->stamp_count++].changed);
    return cache->real;
}

static int read_cached_link(const struct host *host, const char *path, char target[PATH_MAX])
{
    const struct host *real = note(host, path, AT_SYMLINK_NOFOLLOW, true);

    return real->read_link(real, path, target);
}

static int list(const struct host *host, const char *path, name_visitor *visit, void *context)
{
    const struct host *real = note(host, path, 0, false);

    return real->list(real, path, visit, context);
}

static int read_file(const struct host *host, const char *path, size_t limit, struct arena *arena,
                     struct span *bytes)
{
    const struct host *real = note(host, path, AT_SYMLINK_NOFOLLOW, false);

    return real->read(real, path, limit, arena, bytes);
}

int host_cache_open(struct host_cache *cache, const struct host *real, bool for_later,
                    struct error *err)
{
    *cache = (struct host_cache){*real, real, calloc(1, sizeof(*cache->state))};
    if (!cache->state)
        return fail_memory(err);
    cache->state->for_later = for_later;
    cache->host.inspect = inspect;
    cache->host.read_link = read_cached_link;
    cache->host.list = list;
    cache->host.read = read_file;
    if (!for_later)
        return 0;
    const struct answer *root = look_up(cache, "/");
    if (!root || !look_up(cache, "/dev"))
        return fail_memory(err);
    cache->state->root_device = root->node.device;
    return 0;
}

static bool is_unchanged(const struct stamp *then)
{
    struct stamp now = read_stamp(then->path, then->flags);

    return now.cause == then->cause && node_equals(&now.node, &then->node) &&
           now.changed.tv_sec == then->changed.tv_sec &&
           now.changed.tv_nsec == then->changed.tv_nsec;
}

static bool vouches(const struct answer *witness)
{
    return witness && witness->as_witness == UNCHANGED;
}

/* A witness does not see a change of permissions. Those decide only what is below a directory. */
static bool still_holds(const struct host *real, const struct answer *answer)
{
    struct node node = {0};

    if (vouches(answer) || (answer->as_witness == UNASKED && vouches(answer->witness) &&
                            (!answer->cause || answer->cause == ENOENT)))
        return true;
    return real->inspect(real, answer->path, &node) == answer->cause &&
           (answer->cause || node_equals(&node, &answer->node));
}

bool host_cache_is_current(const struct host_cache *cache)
{
    const struct cache_state *state = cache->state;

    if (!state->for_later || state->is_unsure)
        return false;
    for (size_t i = 0; i < state->slot_count; i++) {
        struct answer *answer = state->slots[i];
        if (answer && (answer->as_witness == SWORN || answer->as_witness == UNCHANGED))
            answer->as_witness = is_unchanged(&answer->stamp) ? UNCHANGED : SWORN;
    }
    for (size_t i = 0; i < state->stamp_count; i++)
        if (!vouches(state->stamps[i].witness) && !is_unchanged(&state->stamps[i]))
            return false;
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i] && !still_holds(cache->real, state->slots[i]))
            return false;
    return true;
}

void host_cache_close(struct host_cache *cache)
{
    if (cache->state)
        arena_release(&cache->state->arena);
    free(cache->state);
    cache->state = NULL;
}
