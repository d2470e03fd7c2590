#include "frontend/lib/process.h"

#include "base/io.h"
#include "base/text.h"
#include "frontend/lib/child.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct pinfold_process *process_new(enum job job)
{
    struct pinfold_process *process = malloc(sizeof(*process));

    if (process)
        *process = (struct pinfold_process){
            .job = job,
            .owner = getpid(),
            .pidfd = -1,
            .ready = -1,
            .streams = {-1, -1, -1},
            .report = -1,
            .diagnostics = -1,
        };
    return process;
}

int pinfold_process_get_fd(const struct pinfold_process *process)
{
    if (!process)
        return -1;
    return process->pidfd >= 0 ? process->pidfd : process->ready;
}

int pinfold_process_get_stream_fd(const struct pinfold_process *process, enum pinfold_stream stream)
{
    return process && (size_t)stream < COUNT_OF(process->streams) ? process->streams[stream] : -1;
}

ssize_t pinfold_process_read(const struct pinfold_process *process, enum pinfold_stream stream,
                             void *data, size_t size)
{
    int fd = pinfold_process_get_stream_fd(process, stream);

    if (fd < 0)
        return 0;
    /* A fork of the host may hold the other end, and then the pipe itself never ends. */
    bool ended = child_has_ended(process->pidfd);
    ssize_t done = read(fd, data, size);
    return done < 0 && errno == EAGAIN && ended ? 0 : done;
}

ssize_t pinfold_process_write(const struct pinfold_process *process, const void *data, size_t size)
{
    int fd = pinfold_process_get_stream_fd(process, PINFOLD_STDIN);

    if (fd >= 0 && !child_has_ended(process->pidfd)) {
        ssize_t done = send(fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (done >= 0 || errno != ECONNRESET)
            return done;
    }
    errno = EPIPE;
    return -1;
}

void pinfold_process_end_input(const struct pinfold_process *process)
{
    int fd = pinfold_process_get_stream_fd(process, PINFOLD_STDIN);

    if (fd >= 0)
        shutdown(fd, SHUT_WR);
}

void pinfold_process_cancel(struct pinfold_process *process)
{
    if (!process || child_has_ended(process->pidfd))
        return;
    process->cancelled = true;
    child_signal(process->pidfd, SIGTERM);
}

/* Such as the dynamic loader's complaint. */
static void add_last_words(const struct pinfold_process *process, struct error *err)
{
    char words[512];
    ssize_t size =
        process->diagnostics < 0 ? 0 : pread(process->diagnostics, words, sizeof(words), 0);

    if (size > 0)
        text_append(err->message, sizeof(err->message), "; it said: %.*s", (int)size, words);
}

struct pinfold_result *pinfold_process_wait(const struct pinfold_process *process)
{
    struct error err;

    if (!process)
        return result_out_of_memory();
    if (process->error.code != E_NONE)
        return result_of_error(process->job, &process->error);
    child_wait(process->pidfd);
    struct pinfold_result *result = result_read(process->job, process->report, &err);
    if (result)
        return result;
    /* SIGTERM simply kills a pinfold that has not yet set up. */
    if (process->cancelled)
        return result_of_cancellation(process->job);
    add_last_words(process, &err);
    return result_of_error(process->job, &err);
}

void pinfold_process_free(struct pinfold_process *process)
{
    if (!process)
        return;
    if (process->owner == getpid()) {
        child_signal(process->pidfd, SIGKILL);
        child_wait(process->pidfd);
    }
    for (size_t i = 0; i < COUNT_OF(process->streams); i++)
        fd_close(&process->streams[i]);
    fd_close(&process->pidfd);
    fd_close(&process->ready);
    fd_close(&process->report);
    fd_close(&process->diagnostics);
    free(process);
}
