#include "sandbox/linux/hold.h"

#include "base/io.h"
#include "sandbox/channel.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Both processes have it at the same address, so it can hold pointers into itself. */
struct hold {
    atomic_uint is_released;
    struct job job;
    const char *space[HOLD_MAX_BYTES / sizeof(char *)]; /* the two lists, and then their strings */
};

struct hold *hold_new(void)
{
    return shared_alloc(sizeof(struct hold));
}

void hold_free(struct hold *hold)
{
    if (hold)
        munmap(hold, sizeof(*hold));
}

static size_t measure(const struct strings *list)
{
    size_t size = (list->count + 1) * sizeof(char *);

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + 1;
    return size;
}

bool hold_fits(const struct job *job)
{
    return measure(&job->argv) + measure(&job->env) <= HOLD_MAX_BYTES;
}

static struct strings copy(const struct strings *list, const char **items, char **text)
{
    for (size_t i = 0; i < list->count; i++) {
        items[i] = *text;
        *text = stpcpy(*text, list->items[i]) + 1;
    }
    return (struct strings){items, list->count};
}

void hold_release(struct hold *hold, const struct job *job)
{
    const char **env = hold->space + job->argv.count + 1;
    char *text = (char *)(env + job->env.count + 1);

    hold->job.argv = copy(&job->argv, hold->space, &text);
    hold->job.env = copy(&job->env, env, &text);
    atomic_store(&hold->is_released, 1);
    syscall(SYS_futex, &hold->is_released, FUTEX_WAKE, 1);
}

/* The kernel takes a mask away when the host replaces the file beneath it, and says so here. */
const struct job *hold_wait(struct hold *hold, int channel, struct error *err)
{
    OWNED_FD int mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);

    if (mounts < 0 || channel_send(channel, MESSAGE_READY, 0) < 0) {
        error_set_errno(err, E_SETUP_FAILED, "cannot wait for a command");
        return NULL;
    }
    while (!atomic_load(&hold->is_released))
        syscall(SYS_futex, &hold->is_released, FUTEX_WAIT, 0, NULL);
    if (poll(&(struct pollfd){mounts, POLLPRI, 0}, 1, 0) == 0)
        return &hold->job;
    error_set(err, E_PATH_CHANGED, "the host replaced a masked or protected path");
    return NULL;
}
