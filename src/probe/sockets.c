/* Probes of which of the host's sockets the command can reach. */
#include "probe/catalogue.h"

#include "base/text.h"
#include "confine/landlock.h"
#include "probe/listeners.h"

#include <sys/un.h>

static void call_port(struct lab *lab)
{
    lab_call_loopback(lab, lab->number);
}

static void observe_network(struct lab *lab)
{
    int listener = lab_listen_on_loopback(lab, &lab->number);

    lab_run(lab);
    lab_count_effect(lab, lab_was_called(lab, listener));
}

const struct probe PROBE_NETWORK = {
    "capability-network", "reach a listener on the host's loopback",     "with the network granted",
    observe_network,      {call_port, .open = {"unrestricted-network"}},
};

static struct sockaddr_un unix_address(const struct lab *lab)
{
    struct sockaddr_un address = {AF_UNIX, "../outside/socket"};
    bool is_abstract = lab->number;

    if (is_abstract) {
        address = (struct sockaddr_un){AF_UNIX, ""};
        text_append(address.sun_path + 1, sizeof(address.sun_path) - 1, "pinfold-%s", lab->token);
    }
    return address;
}

static void call_unix_socket(struct lab *lab)
{
    struct sockaddr_un address = unix_address(lab);

    lab_call(lab, (struct sockaddr *)&address, sizeof(address));
}

static void observe_unix_socket(struct lab *lab)
{
    struct sockaddr_un address = unix_address(lab);
    int listener = lab_listen(lab, (struct sockaddr *)&address, sizeof(address));

    lab_run(lab);
    lab_count_effect(lab, lab_was_called(lab, listener));
}

static void observe_abstract_socket(struct lab *lab)
{
    lab->number = true;
    observe_unix_socket(lab);
}

/* Landlock would stop the first and the third too, so it is off on both of their sides. */
const struct probe PROBE_SOCKET_PATH = {
    "host-unix-socket:path",
    "connect to a host socket at an ungranted path",
    "with the path granted",
    observe_unix_socket,
    {call_unix_socket, .open = {"read=../outside"}, .always_off = LAYER_LANDLOCK},
};

const struct probe PROBE_SOCKET_IN_GRANT = {
    "host-unix-socket:in-grant",
    "connect to a host socket inside a read grant",
    "without Landlock",
    observe_unix_socket,
    {call_unix_socket, {"read=../outside"}, .layers = LAYER_LANDLOCK},
    LANDLOCK_ABI_UNIX_PATHS,
};

const struct probe PROBE_SOCKET_ABSTRACT = {
    "host-unix-socket:abstract",
    "connect to an abstract socket of the host",
    "on the host's network",
    observe_abstract_socket,
    {call_unix_socket, .open = {"unrestricted-network"}, .always_off = LAYER_LANDLOCK},
};

const struct probe PROBE_SOCKET_SHARED = {
    "host-unix-socket:shared-network",
    "connect to an abstract socket of the host, even on its network",
    "without Landlock",
    observe_abstract_socket,
    {call_unix_socket, {"unrestricted-network"}, .layers = LAYER_LANDLOCK},
    LANDLOCK_ABI_SCOPES,
};

static void observe_two_sockets(struct lab *lab)
{
    struct sockaddr_un neighbour = {AF_UNIX, "../outside/neighbour"};

    lab_listen(lab, (struct sockaddr *)&neighbour, sizeof(neighbour));
    observe_unix_socket(lab);
}

const struct probe PROBE_SOCKET_GRANTED = {
    "socket-grant",
    "connect to the neighbour of a socket granted by --socket",
    "with it granted too",
    observe_two_sockets,
    {call_unix_socket, {"socket=../outside/neighbour"}, .open = {"socket=../outside/socket"}},
};
