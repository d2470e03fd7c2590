#include "workspace/stage/census.h"

#include "base/io.h"
#include "workspace/stage/owner.h"
#include "workspace/stage/survey.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Shared with the child. */
struct outcome {
    struct error error;
    bool is_done;
    size_t count; /* of the changes in the list: each a kind, a flag and a string */
    size_t size;
};

static int write_list(const struct survey *survey, int list, struct outcome *outcome)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct item *item = survey->items[i];
        char entry[2 + PATH_MAX] = {(char)item_kind(item), (char)item->is_protected};
        size_t size = strlen(item->path) + 1;
        if (!item->is_change)
            continue;
        memcpy(entry + 2, item->path, size);
        if (write_all(list, entry, 2 + size) < 0)
            return fail_setup(&outcome->error, "cannot list the stage's changes");
        outcome->count++;
        outcome->size += 2 + size;
    }
    return survey_check_whole(survey, &outcome->error);
}

static int take(struct store *store, uint64_t since, int list, struct outcome *outcome)
{
    SCOPED(survey_release) struct survey survey = {0};
    struct error *err = &outcome->error;

    if (owner_override_modes(err) < 0)
        return -1;
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (survey_take(&survey, store, err) < 0)
        return -1;
    store->manifest.since = since;
    /* A command that filled the disk should still be told what it changed. */
    int listed = list < 0 ? 0 : write_list(&survey, list, outcome);
    return store_save(store, err) < 0 ? -1 : listed;
}

/* The exit status is no use: a caller that ignores SIGCHLD has passed that on to us. */
static int take_in_child(struct store *store, uint64_t since, int list, struct outcome *copy)
{
    struct outcome *outcome = shared_alloc(sizeof(*outcome));

    if (!outcome)
        return fail_memory(&copy->error);
    pid_t child = fork();
    if (child == 0) {
        outcome->is_done = take(store, since, list, outcome) == 0;
        _exit(0);
    }
    if (child < 0)
        error_set_errno(&outcome->error, E_SETUP_FAILED, "cannot start reading the stage");
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    *copy = *outcome;
    munmap(outcome, sizeof(*outcome));
    if (!copy->is_done && copy->error.code == E_NONE)
        error_set(&copy->error, E_SETUP_FAILED, "the process that read the stage was killed");
    return copy->is_done ? 0 : -1;
}

int census_before_run(struct store *store, uint64_t now, struct error *err)
{
    struct outcome outcome = {0};

    if (take_in_child(store, now, -1, &outcome) < 0) {
        *err = outcome.error;
        return -1;
    }
    return store_load(store, err);
}

static int read_list(int list, const struct outcome *outcome, struct arena *arena,
                     struct changes *changes, struct error *err)
{
    char *entry = arena_alloc(arena, outcome->size, 1);

    changes->count = 0;
    if (!entry || !(changes->items = arena_alloc(arena, outcome->count, sizeof(struct change))))
        return fail_memory(err);
    if (lseek(list, 0, SEEK_SET) < 0 ||
        read_all(list, entry, outcome->size) != (ssize_t)outcome->size)
        return fail_setup(err, "cannot list the stage's changes");
    for (; changes->count < outcome->count; entry += 2 + strlen(entry + 2) + 1)
        changes->items[changes->count++] =
            (struct change){entry + 2, (enum change_kind)entry[0], entry[1]};
    return 0;
}

int census_after_run(struct store *store, struct arena *arena, struct changes *changes,
                     struct error *err)
{
    OWNED_FD int list = memfd_create("changes", MFD_CLOEXEC);
    struct outcome outcome = {0};

    if (list < 0)
        return fail_setup(err, "cannot list the stage's changes");
    int taken = take_in_child(store, 0, list, &outcome);
    if (read_list(list, &outcome, arena, changes, err) < 0)
        return -1;
    if (taken < 0)
        *err = outcome.error;
    return taken;
}
