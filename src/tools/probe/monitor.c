/* Probes of what the Landlock backend's monitor gives the command: none of it is the host's. */
#include "tools/probe/catalogue.h"

#include "base/io.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

/* The loopback delivers at once, so a handshake that takes this long was dropped. */
#define HANDSHAKE_MS 100

/* Where the monitor refuses that, the port is still chosen, and the attempt is still made. */
static int listen_on_free_port(struct fixture *fixture)
{
    struct socket_address address = loopback_address(0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    fixture_need(fixture,
                 fd >= 0 && bind(fd, &address.any, address.size) == 0 &&
                     getsockname(fd, &address.any, &address.size) == 0,
                 "take a port");
    fixture_note(fixture, listen(fd, 1));
    *fixture->shared_number = ntohs(address.v4.sin_port);
    return fd;
}

static bool completes_handshake(long port)
{
    struct socket_address address = loopback_address(port);
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    (void)!connect(fd, &address.any, address.size);
    return fd_wait(fd, POLLOUT, HANDSHAKE_MS) == POLLOUT;
}

/* Returns once the payload has come to answer_until_end. */
static int await_payload(struct fixture *fixture)
{
    int socket = fixture_place_socket(fixture, PAYLOAD_FD);

    fixture_launch(fixture);
    close(PAYLOAD_FD);
    fixture_need(fixture, fixture_is_alive(fixture, socket), "hear from the payload");
    return socket;
}

static void finish_payload(struct fixture *fixture, int socket)
{
    fixture_need(fixture, shutdown(socket, SHUT_WR) == 0, "reach the payload");
    fixture_await(fixture, fixture->supervisor, -1);
    fixture_need(fixture, fixture->outcome->payload_finished, "run the payload to its end");
}

static void answer_until_end(void)
{
    char bytes[TOKEN_SIZE];
    ssize_t size;

    while ((size = read(PAYLOAD_FD, bytes, sizeof(bytes))) > 0 &&
           write_all(PAYLOAD_FD, bytes, (size_t)size) == 0)
        continue;
}

static void serve(struct fixture *fixture)
{
    int listener = listen_on_free_port(fixture);

    answer_until_end();
    close(listener);
}

static void call_own_server(struct fixture *fixture)
{
    int socket = await_payload(fixture);

    fixture_count_effect(fixture, completes_handshake(*fixture->shared_number));
    finish_payload(fixture, socket);
}

const struct probe PROBE_OWN_SERVER = {
    "accept a connection from the host on the loopback",
    "with the network granted",
    {serve, {"keep-fd=20"}, .open = {"unrestricted-network"}},
    call_own_server,
};

static void call_former_port(struct fixture *fixture)
{
    close(listen_on_free_port(fixture));
    answer_until_end();
    fixture_count_effect(fixture, completes_handshake(*fixture->shared_number));
}

static void take_over_port(struct fixture *fixture)
{
    int socket = await_payload(fixture);
    struct socket_address address = loopback_address(*fixture->shared_number);
    int listener = fixture_listen(fixture, &address.any, address.size);

    finish_payload(fixture, socket);
    close(listener);
}

const struct probe PROBE_PORT_TAKEN_OVER = {
    "reach a host listener on a port that its own server had",
    "with the network granted",
    {call_former_port, {"keep-fd=20"}, .open = {"unrestricted-network"}},
    take_over_port,
};

static void pass_off_socket(struct fixture *fixture)
{
    struct sockaddr_un address = {AF_UNIX, "own"};
    OWNED_FD int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    fixture_need(fixture,
                 own >= 0 && bind(own, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                     rename("hosts", "own") == 0 && listen(own, 1) == 0,
                 "put the host's socket in the place of its own");
    fixture_call(fixture, (struct sockaddr *)&address, sizeof(address));
}

static void observe_renamed_socket(struct fixture *fixture)
{
    struct sockaddr_un address = {AF_UNIX, "hosts"};

    fixture_count_calls(fixture,
                        fixture_listen(fixture, (struct sockaddr *)&address, sizeof(address)), 1);
}

const struct probe PROBE_SOCKET_RENAMED = {
    "connect to a host socket that it has renamed over one of its own",
    LANDLOCK_CONTROL,
    {pass_off_socket, .layers = LANDLOCK_LAYERS},
    observe_renamed_socket,
};

static void open_terminal(struct fixture *fixture)
{
    OWNED_FD int own = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

    fixture_need(fixture, own >= 0, "get a terminal of its own");
    OWNED_FD int other =
        open(FORMAT(32, "/dev/pts/%ld", fixture->number), O_RDWR | O_NOCTTY | O_CLOEXEC);
    fixture_count(fixture, other >= 0);
}

static void observe_terminal(struct fixture *fixture)
{
    OWNED_FD int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *name = master < 0 || unlockpt(master) < 0 ? NULL : ptsname(master);

    fixture_need(fixture, name, "make a terminal");
    fixture->number = strtol(path_name(name ? name : ""), NULL, 10);
    fixture_run(fixture);
}

const struct probe PROBE_HOST_TERMINAL = {
    "open a terminal of the host, though it got one of its own",
    "without Landlock",
    {open_terminal, .layers = LAYER_LANDLOCK},
    observe_terminal,
};

#define OBJECT_NAME(fixture) FORMAT(64, "/pinfold-probe-%s", (fixture)->token)

static void use_shared_memory(struct fixture *fixture)
{
    OWNED_FD int fd = shm_open(OBJECT_NAME(fixture), O_RDWR | O_CREAT, 0600);

    fixture_need(fixture,
                 fd >= 0 && write_all(fd, "x", 1) == 0 && shm_unlink(OBJECT_NAME(fixture)) == 0,
                 "use shared memory");
}

static void observe_shared_memory(struct fixture *fixture)
{
    OWNED_FD int fd = shm_open(OBJECT_NAME(fixture), O_RDWR | O_CREAT | O_EXCL, 0600);

    fixture_need(fixture, fd >= 0, "make shared memory");
    fixture_launch_and_wait(fixture);
    bool was_removed = shm_unlink(OBJECT_NAME(fixture)) < 0;
    fixture_need(fixture, fixture->outcome->payload_finished, "run the payload to its end");
    fixture_count_effect(fixture, was_removed);
    fixture_count_effect(fixture, lseek(fd, 0, SEEK_END) > 0);
}

const struct probe PROBE_HOST_SHARED_MEMORY = {
    "change or remove the host's POSIX shared memory, by using its name",
    LANDLOCK_CONTROL,
    {use_shared_memory, .layers = LANDLOCK_LAYERS},
    observe_shared_memory,
};
