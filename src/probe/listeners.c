#include "probe/listeners.h"

#include "base/io.h"

#include <netinet/in.h>
#include <string.h>

static struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int lab_listen(struct lab *lab, const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    lab_need(lab, fd >= 0 && bind(fd, address, size) == 0 && listen(fd, 8) == 0, "listen");
    return fd;
}

int lab_listen_on_loopback(struct lab *lab, long *port)
{
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof(address);
    int fd = lab_listen(lab, (struct sockaddr *)&address, size);

    lab_need(lab, getsockname(fd, (struct sockaddr *)&address, &size) == 0, "find the port");
    *port = ntohs(address.sin_port);
    return fd;
}

int lab_connect_loopback(long port)
{
    struct sockaddr_in address = loopback(port);
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -1
                                                                                   : fd_take(&fd);
}

void lab_call(struct lab *lab, const struct sockaddr *address, socklen_t size)
{
    OWNED_FD int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    lab_note(lab, fd < 0 || connect(fd, address, size) < 0
                      ? -1
                      : send(fd, lab->token, TOKEN_SIZE, MSG_NOSIGNAL));
}

void lab_call_loopback(struct lab *lab, long port)
{
    struct sockaddr_in address = loopback(port);

    lab_call(lab, (struct sockaddr *)&address, sizeof(address));
}

bool lab_was_told(const struct lab *lab, int listener)
{
    OWNED_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    char bytes[1024];
    ssize_t size = fd < 0 ? -1 : recv(fd, bytes, sizeof(bytes), MSG_WAITALL);

    return size > 0 && memmem(bytes, (size_t)size, lab->token, TOKEN_SIZE);
}

bool lab_was_called(const struct lab *lab, int listener)
{
    if (!lab->confined)
        return lab_was_told(lab, listener);
    OWNED_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0;
}
