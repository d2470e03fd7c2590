#include "sandbox/namespace/teardown.h"

#include "base/message.h"

#include <fcntl.h>
#include <sys/socket.h>

/* A stage is used again, or applied, as soon as its lock is free. */
int teardown_prepare(const struct sandbox_spec *spec, int *mounts, struct error *err)
{
    if (spec->overlays.count == 0 &&
        (*mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_setup(err, "cannot open the mount namespace");
    return 0;
}

/*
 * A socket that is held only by a message in its own queue is garbage. Closing any other unix
 * socket starts the kernel's collector, which frees the message and the namespace in it.
 */
void teardown_defer(int mounts)
{
    int ends[2];

    if (mounts < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    (void)!message_send(ends[0], "", 1, FD_LIST(mounts, ends[1]), MSG_DONTWAIT);
    /* The message must hold the last reference by the time that the collector runs. */
    fd_close(&mounts);
    fd_close(&ends[1]);
    fd_close(&ends[0]);
}
