#include "sandbox/linux/pty.h"

#include "base/io.h"
#include "sandbox/channel.h"
#include "sandbox/linux/mounts.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int pty_new_mount(void)
{
    return mount_new("devpts",
                     (const char *[]){"ptmxmode", "0666", "mode", "0600", "max", "256", NULL},
                     MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}

int pty_open(const struct pty_request *request, int devpts, int job_channel, struct error *err)
{
    OWNED_FD int master = openat(devpts, "ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

    if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) < 0)
        return fail_setup(err, "cannot open a terminal");
    OWNED_FD int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0 ||
        (request->settings.c_cflag && tcsetattr(slave, TCSANOW, &request->settings) < 0) ||
        ioctl(slave, TIOCSWINSZ, &request->size) < 0 || ioctl(master, TIOCPKT, &(int){1}) < 0 ||
        ioctl(slave, TIOCSCTTY, 0) < 0)
        return fail_setup(err, "cannot set up the terminal");
    for (int fd = 0; fd < 3; fd++)
        if (request->replaces[fd] && dup2(slave, fd) < 0)
            return fail_setup(err, "cannot connect descriptor %d", fd);
    if (channel_send(job_channel, (struct message){MESSAGE_TERMINAL}, FD_LIST(master, slave)) < 0)
        return fail_setup(err, "cannot hand over the terminal");
    return 0;
}

int pty_open_in_dev(const struct pty_request *request, int job_channel, struct error *err)
{
    OWNED_FD int dev = open("/dev", O_PATH | O_DIRECTORY | O_CLOEXEC);

    return dev < 0 ? fail_setup(err, "cannot open /dev") : pty_open(request, dev, job_channel, err);
}

int pty_take_foreground(const struct pty_request *request, struct error *err)
{
    int fd = request->replaces[0] ? 0 : request->replaces[1] ? 1 : 2;

    if (request->is_wanted && (signal(SIGTTOU, SIG_IGN) == SIG_ERR ||
                               tcsetpgrp(fd, getpgrp()) < 0 || signal(SIGTTOU, SIG_DFL) == SIG_ERR))
        return fail_setup(err, "cannot take the terminal's foreground");
    return 0;
}
