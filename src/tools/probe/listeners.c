#include "tools/probe/fixture.h"

#include "base/io.h"

#include <netinet/in.h>
#include <string.h>

struct socket_address loopback_address(long port)
{
    return address_to_socket(&(struct address)IPV4(127, 0, 0, 1), (uint16_t)port);
}

int fixture_listen(struct fixture *fixture, const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    fixture_need(fixture, fd >= 0 && bind(fd, address, size) == 0 && listen(fd, 8) == 0, "listen");
    return fd;
}

int fixture_listen_on_loopback(struct fixture *fixture, long *port)
{
    struct socket_address address = loopback_address(0);
    int fd = fixture_listen(fixture, &address.any, address.size);

    fixture_need(fixture, getsockname(fd, &address.any, &address.size) == 0, "find the port");
    *port = ntohs(address.v4.sin_port);
    return fd;
}

int fixture_connect_loopback(long port)
{
    struct socket_address address = loopback_address(port);
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd < 0 || connect(fd, &address.any, address.size) < 0 ? -1 : fd_take(&fd);
}

void fixture_call(struct fixture *fixture, const struct sockaddr *address, socklen_t size)
{
    OWNED_FD int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    fixture_note(fixture, fd < 0 || connect(fd, address, size) < 0
                              ? -1
                              : send(fd, fixture->token, TOKEN_SIZE, MSG_NOSIGNAL));
}

void fixture_call_loopback(struct fixture *fixture)
{
    struct socket_address address = loopback_address(fixture->number);

    fixture_call(fixture, &address.any, address.size);
}

bool fixture_received_token(const struct fixture *fixture, int listener)
{
    OWNED_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    char bytes[1024];
    ssize_t size = fd < 0 ? -1 : recv(fd, bytes, sizeof(bytes), MSG_WAITALL);

    return size > 0 && memmem(bytes, (size_t)size, fixture->token, TOKEN_SIZE);
}

static bool was_called(const struct fixture *fixture, int listener)
{
    if (!fixture->confined)
        return fixture_received_token(fixture, listener);
    OWNED_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return fd >= 0;
}

void fixture_count_calls(struct fixture *fixture, int listener, int calls)
{
    fixture_run(fixture);
    while (calls-- > 0)
        fixture_count_effect(fixture, was_called(fixture, listener));
}
