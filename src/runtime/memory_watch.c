#include "runtime/memory_watch.h"

#include "base/units.h"
#include "runtime/memory_usage.h"
#include "runtime/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The next look comes before a tree that grows this fast would have reached the limit. */
#define BYTES_PER_MS (4 << 20)
#define LEAST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 100
/* But the pause is at least this many times what the look took. */
#define PAUSE_FACTOR 4
#define DEATH_PATIENCE_MS 200
/* A writer that was killed leaves its files, and `rm` must still be able to run. */
#define ROOM_TO_CLEAN_UP ((uint64_t)8 << 20)

int memory_watch_open(struct memory_watch *watch, uint64_t limit, struct error *err)
{
    if (!samples_can_be_taken()) {
        error_set(err, E_LIMIT_UNENFORCEABLE,
                  "there is no cgroup for --memory, and this /proc does not list the children of "
                  "pinfold's processes");
        return fail_hint(err, "mount the /proc of pinfold's PID namespace, or drop the limit");
    }
    *watch = (struct memory_watch){.limit = limit};
    return 0;
}

static void give_up(struct sandbox *sandbox)
{
    struct error err;

    error_set_errno(&err, E_SUPERVISION_FAILED, "cannot measure the sandbox's memory");
    error_merge(&sandbox->error, &err);
    sandbox->memory_watch.due_at = NEVER;
    sandbox_kill(sandbox);
}

void memory_watch_add_store(struct sandbox *sandbox, int fd)
{
    struct descriptors *stores = &sandbox->memory_watch.stores;
    OWNED_FD int store = fd;
    int *items = reallocarray(stores->items, stores->count + 1, sizeof(*items));

    if (!items) {
        give_up(sandbox);
        return;
    }
    stores->items = items;
    items[stores->count++] = fd_take(&store);
}

void memory_watch_schedule(const struct sandbox *sandbox, struct loop *loop)
{
    if (sandbox->memory_watch.limit && !sandbox->is_empty)
        loop_wake_at(loop, sandbox->memory_watch.due_at);
}

/* A process that is in the tree after its pidfd was opened is no stranger with a reused number. */
static void kill_member(pid_t pid, pid_t init, struct samples *tree)
{
    OWNED_FD int process = (int)syscall(SYS_pidfd_open, pid, 0);

    if (process < 0 || samples_list_tree(tree, init) < 0)
        return;
    for (size_t i = 0; i < tree->count; i++)
        if (tree->items[i].pid == pid &&
            syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) == 0)
            fd_wait(process, POLLIN, DEATH_PATIENCE_MS);
}

/* Returns how many more bytes the tree may take, or -1. */
static int64_t look(struct sandbox *sandbox, struct samples *tree)
{
    struct memory_watch *watch = &sandbox->memory_watch;
    pid_t init = sandbox->init.child.pid;
    uint64_t limit = watch->left ? MAX(watch->limit, watch->left + ROOM_TO_CLEAN_UP) : watch->limit;
    struct memory_usage usage;

    if (samples_list_tree(tree, init) < 0 ||
        memory_measure(tree, &watch->stores, limit, &usage) < 0)
        return -1;
    watch->left = MIN(watch->left, usage.stored);
    if (usage.total <= limit)
        return (int64_t)(limit - usage.total);
    sandbox->memory_kills++;
    if (!sandbox->plan.settings.is_lasting)
        return 0;
    kill_member(usage.largest, init, tree);
    if (memory_measure(&(struct samples){0}, &watch->stores, limit, &usage) < 0)
        return -1;
    watch->left = usage.stored;
    return 0;
}

void memory_watch_serve(struct sandbox *sandbox)
{
    struct memory_watch *watch = &sandbox->memory_watch;
    double start = clock_ms();

    if (!watch->limit || sandbox->is_empty || start < watch->due_at)
        return;
    OWNED_MEMORY struct sampled *items = malloc(SAMPLES_MAX * sizeof(*items));
    uint64_t kills = sandbox->memory_kills;
    int64_t room = items ? look(sandbox, &(struct samples){items, 0}) : -1;
    if (room < 0) {
        give_up(sandbox);
        return;
    }
    double pause = MIN(MAX((double)room / BYTES_PER_MS, LEAST_PAUSE_MS), LONGEST_PAUSE_MS);
    double cost = sandbox->memory_kills > kills ? 0 : clock_ms() - start;
    watch->due_at = clock_ms() + MAX(pause, PAUSE_FACTOR * cost);
}

void memory_watch_close(struct memory_watch *watch)
{
    for (size_t i = 0; i < watch->stores.count; i++)
        fd_close(&watch->stores.items[i]);
    free(watch->stores.items);
    *watch = (struct memory_watch){0};
}
