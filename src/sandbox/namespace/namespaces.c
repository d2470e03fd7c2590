#include "sandbox/namespace/namespaces.h"

#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum error_code privileged_failure_code(void)
{
    bool forbidden = errno == EPERM || errno == EACCES || errno == ENOSYS || errno == EINVAL ||
                     errno == ENOSPC || errno == EUSERS;

    return forbidden ? E_BACKEND_UNAVAILABLE : E_SETUP_FAILED;
}

/* clone rather than clone3, which container filters answer with ENOSYS whatever it asks for. */
static pid_t fork_with(unsigned long flags, int *pidfd)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);
}

pid_t namespaces_clone(unsigned long more, int *pidfd, struct error *err)
{
    pid_t pid = fork_with(CLONE_NEWUSER | CLONE_NEWNS | more | CLONE_PIDFD, pidfd);

    return pid < 0 ? fail_privileged(err, "cannot create namespaces") : pid;
}

pid_t namespaces_clone_plain(int *pidfd)
{
    return fork_with(CLONE_PIDFD, pidfd);
}

pid_t namespaces_fork(bool own_pids, struct error *err)
{
    pid_t pid = fork_with(own_pids ? CLONE_NEWPID : 0, NULL);

    return pid < 0 ? fail_privileged(err, "cannot create the command's process") : pid;
}

static int write_setting(pid_t pid, const char *name, const char *text)
{
    char path[64] = "";

    if (pid)
        text_append(path, sizeof(path), "/proc/%d/%s", pid, name);
    else
        text_append(path, sizeof(path), "/proc/self/%s", name);
    return write_text(AT_FDCWD, path, text);
}

static int map_id(pid_t pid, const char *name, unsigned id)
{
    char line[64] = "";

    text_append(line, sizeof(line), "%u %u 1\n", id, id);
    return write_setting(pid, name, line);
}

int namespaces_map_identity(pid_t pid, struct identity identity, struct error *err)
{
    if (write_setting(pid, "setgroups", "deny") < 0 || map_id(pid, "uid_map", identity.uid) < 0 ||
        map_id(pid, "gid_map", identity.gid) < 0)
        return fail_privileged(err, "cannot map the user's ids in /proc");
    return 0;
}

int namespaces_make_network(struct error *err)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    if (unshare(CLONE_NEWNET) < 0)
        return fail_privileged(err, "cannot create a network namespace");
    OWNED_FD int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (handle < 0 || ioctl(handle, SIOCSIFFLAGS, &request) < 0)
        return fail_privileged(err, "cannot bring up the loopback interface");
    /* Not through /proc, which init is replacing at this moment. */
    int network = ioctl(handle, SIOCGSKNS);
    return network < 0 ? fail_privileged(err, "cannot open the network namespace") : network;
}
