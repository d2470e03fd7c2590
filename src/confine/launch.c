#include "confine/launch.h"

#include "base/io.h"
#include "confine/init.h"
#include "confine/namespaces.h"

#include <sys/socket.h>
#include <unistd.h>

int launch_start(const struct launch *launch, struct sandbox *sandbox, struct error *err)
{
    struct identity caller = {geteuid(), getegid()};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_setup(err, "cannot make a channel to the sandbox");
    OWNED_FD int outer = ends[0];
    OWNED_FD int inner = ends[1];

    sandbox->init = namespaces_clone(&sandbox->pidfd, err);
    if (sandbox->init < 0)
        return -1;
    if (sandbox->init == 0) {
        fd_close(&outer);
        init_main(launch, &caller, inner);
    }
    sandbox->channel = fd_take(&outer);
    return 0;
}
