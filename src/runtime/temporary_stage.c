#include "runtime/temporary_stage.h"

#include "base/io.h"
#include "base/path.h"
#include "base/path_set.h"
#include "base/remove_tree.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REMOVAL_TRIES 100

static _Noreturn void cleaner_main(int socket, const char *place, const char *name)
{
    sigset_t all;
    char byte = 0;

    /* Whoever ends pinfold's process group, or waits for its streams to close, must miss us. */
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0 || chdir(place) < 0 ||
        fd_close_others(&socket, 1) < 0 || write_all(socket, &byte, 1) < 0)
        _exit(1);
    while (read_all(socket, &byte, 1) > 0)
        continue;
    /* If pinfold was killed, the command goes on writing for a moment. */
    for (int i = 0; i < REMOVAL_TRIES && remove_tree(AT_FDCWD, name) < 0; i++)
        usleep(20000);
    _exit(0);
}

static int cleaner_start(struct cleaner *cleaner, const char *place, const char *name)
{
    int ends[2];
    char byte;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return -1;
    if (pid == 0)
        cleaner_main(theirs, place, name);
    fd_close(&theirs);
    *cleaner = (struct cleaner){pid, fd_take(&ours)};
    errno = ECHILD;
    return read_all(cleaner->socket, &byte, 1) == 1 ? 0 : -1;
}

void cleaner_finish(struct cleaner *cleaner)
{
    if (!cleaner->pid)
        return;
    (void)shutdown(cleaner->socket, SHUT_WR);
    fd_close(&cleaner->socket);
    (void)TEMP_FAILURE_RETRY(waitpid(cleaner->pid, NULL, 0));
    cleaner->pid = 0;
}

static int open_in(const char *place, struct store *store, struct cleaner *cleaner,
                   const struct plan *plan, struct error *err)
{
    char real[PATH_MAX];
    uint64_t id;

    if (!realpath(place, real))
        return fail_errno(err, E_STAGE_UNSUPPORTED, "cannot use %s", place);
    if (path_set_find(&plan->watch.writable, real))
        return fail(err, E_STAGE_UNSUPPORTED, "%s is in a writable grant", place);
    if (getrandom(&id, sizeof(id), 0) < 0)
        return fail_setup(err, "cannot name a temporary stage");
    const char *path =
        arena_format(&store->arena, "%s/pinfold-dry-run-%016" PRIx64, real[1] ? real : "", id);
    if (!path || cleaner_start(cleaner, real, path_name(path)) < 0)
        return fail_setup(err, "cannot start the process that removes a dry run's writes");
    store->is_temporary = true;
    return store_open(store, path, STORE_CREATE, err);
}

int temporary_stage_open(struct store *store, struct cleaner *cleaner, const struct plan *plan,
                         struct error *err)
{
    const char *const places[] = {getenv("TMPDIR"), "/var/tmp", "/tmp", "/dev/shm"};
    char reasons[ERROR_TEXT_SIZE] = "";
    struct error attempt;

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i] || !places[i][0])
            continue;
        if (open_in(places[i], store, cleaner, plan, &attempt) == 0)
            return 0;
        text_append(reasons, sizeof(reasons), "%s%s", reasons[0] ? "; " : "", attempt.message);
        store_close(store);
        cleaner_finish(cleaner);
    }
    error_set(err, E_STAGE_UNSUPPORTED, "there is no place for a dry run's writes: %s", reasons);
    return fail_hint(err, "set TMPDIR to a directory on a local disk, outside the writable grants");
}
