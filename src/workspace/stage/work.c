/* Work on a stage runs in a child, so that the supervisor stays in the caller's user namespace. */
#include "workspace/stage/store.h"

#include "base/child.h"
#include "base/io.h"
#include "workspace/stage/files.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Shared with the child. */
struct outcome {
    struct error error;
    bool is_done;
};

int store_work(struct store *store, store_worker *work, int file, void *context, struct error *err)
{
    struct outcome *outcome = shared_alloc(sizeof(*outcome));
    SCOPED(child_close) struct child worker = CHILD_NONE;

    if (!outcome)
        return fail_memory(err);
    pid_t pid = child_start(&worker, 0);
    if (pid == 0) {
        outcome->is_done = file_override_modes(&outcome->error) == 0 &&
                           (prctl(PR_SET_PDEATHSIG, SIGKILL),
                            !store->is_live || store_load(store, &outcome->error) == 0) &&
                           work(store, file, context, &outcome->error) == 0;
        _exit(0);
    }
    /* The exit status is no use: a caller that ignores SIGCHLD has passed that on to us. */
    if (pid < 0)
        error_set_errno(&outcome->error, E_SETUP_FAILED, "cannot start reading the stage");
    else
        child_reap(&worker, NULL);
    if (outcome->error.code != E_NONE)
        *err = outcome->error;
    else if (!outcome->is_done)
        error_set(err, E_SETUP_FAILED, "the process that read the stage was killed");
    bool is_done = outcome->is_done;
    munmap(outcome, sizeof(*outcome));
    return is_done ? 0 : -1;
}
