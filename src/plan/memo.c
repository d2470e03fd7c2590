#include "plan/memo.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define FIRST_SLOTS 256

struct answer {
    const char *path;
    int cause;
    struct node node;
};

/* A directory, link or file whose content was used. A change to that moves its change time. */
struct stamp {
    const char *path;
    int flags;
    int cause;
    ino_t inode;
    struct timespec changed;
};

struct memo_state {
    struct arena arena;
    struct answer **slots; /* a hash table, at most half full */
    size_t slot_count;
    size_t answer_count;

    bool for_later;
    bool is_unsure;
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

static int grow(struct memo_state *state)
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

static int inspect(const struct host *host, const char *path, struct node *node)
{
    const struct memo *memo = (const struct memo *)host;
    struct memo_state *state = memo->state;

    if (2 * state->answer_count >= state->slot_count && grow(state) < 0)
        return ENOMEM;
    struct answer **slot = find_slot(state->slots, state->slot_count, path);
    if (!*slot) {
        struct answer *answer = arena_alloc(&state->arena, 1, sizeof(*answer));
        if (!answer || !(answer->path = arena_copy(&state->arena, path)))
            return ENOMEM;
        answer->cause = memo->real->inspect(memo->real, path, &answer->node);
        state->answer_count++;
        *slot = answer;
    }
    if (!(*slot)->cause)
        *node = (*slot)->node;
    return (*slot)->cause;
}

static struct stamp read_stamp(const char *path, int flags)
{
    struct stat status = {0};
    int cause = fstatat(AT_FDCWD, path, &status, flags) < 0 ? errno : 0;

    return (struct stamp){path, flags, cause, status.st_ino, status.st_ctim};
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

/* Before the content is read, so that a change in between counts. */
static const struct host *note(const struct host *host, const char *path, int flags)
{
    const struct memo *memo = (const struct memo *)host;
    struct memo_state *state = memo->state;

    if (!state->for_later)
        return memo->real;
    struct stamp *stamps =
        arena_extend(&state->arena, state->stamps, state->stamp_count, sizeof(*stamps));
    const char *copy = arena_copy(&state->arena, path);
    if (!stamps || !copy) {
        state->is_unsure = true;
        return memo->real;
    }
    state->stamps = stamps;
    stamps[state->stamp_count] = read_stamp(copy, flags);
    state->is_unsure |= is_recent(stamps[state->stamp_count++].changed);
    return memo->real;
}

static int read_link(const struct host *host, const char *path, char target[PATH_MAX])
{
    const struct host *real = note(host, path, AT_SYMLINK_NOFOLLOW);

    return real->read_link(real, path, target);
}

static int list(const struct host *host, const char *path, name_visitor *visit, void *context)
{
    const struct host *real = note(host, path, 0);

    return real->list(real, path, visit, context);
}

static int read_file(const struct host *host, const char *path, size_t limit, struct arena *arena,
                     struct span *bytes)
{
    const struct host *real = note(host, path, AT_SYMLINK_NOFOLLOW);

    return real->read(real, path, limit, arena, bytes);
}

int memo_open(struct memo *memo, const struct host *real, bool for_later, struct error *err)
{
    *memo = (struct memo){*real, real, calloc(1, sizeof(*memo->state))};
    if (!memo->state)
        return fail_memory(err);
    memo->state->for_later = for_later;
    memo->host.inspect = inspect;
    memo->host.read_link = read_link;
    memo->host.list = list;
    memo->host.read = read_file;
    return 0;
}

static bool still_holds(const struct host *real, const struct answer *answer)
{
    struct node node = {0};

    return real->inspect(real, answer->path, &node) == answer->cause &&
           (answer->cause || node_equals(&node, &answer->node));
}

bool memo_is_current(const struct memo *memo)
{
    const struct memo_state *state = memo->state;

    if (!state->for_later || state->is_unsure)
        return false;
    for (size_t i = 0; i < state->stamp_count; i++) {
        const struct stamp *then = &state->stamps[i];
        struct stamp now = read_stamp(then->path, then->flags);
        if (now.cause != then->cause || now.inode != then->inode ||
            now.changed.tv_sec != then->changed.tv_sec ||
            now.changed.tv_nsec != then->changed.tv_nsec)
            return false;
    }
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i] && !still_holds(memo->real, state->slots[i]))
            return false;
    return true;
}

void memo_close(struct memo *memo)
{
    if (memo->state)
        arena_release(&memo->state->arena);
    free(memo->state);
    memo->state = NULL;
}
