"""No network but the sandbox's own loopback. Every peer is a listener that the test made."""

import errno
import socket

import pytest

from support.harness import LANDLOCK_ABI, failing, python, token, unenforced

UNRESTRICTED = ["--unrestricted-network"]


def listen(box, family, address):
    listener = box.cleanup.enter_context(socket.socket(family))
    listener.bind(address)
    listener.listen()
    listener.setblocking(False)
    return listener


def connections(listener):
    """How many arrived since the last look."""
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return 0
    return 1 + connections(listener)


def test_no_route_leads_out(box, mode):
    heading, *routes = box.output(*mode, "cat", "/proc/net/route").splitlines()
    assert heading.startswith("Iface") and routes == []


def test_localhost_resolves_and_loopback_carries_traffic(box, mode):
    script = """
import socket
server = socket.create_server(("localhost", 0))
socket.create_connection(("localhost", server.getsockname()[1])).sendall(b"hello")
print(socket.gethostbyname("localhost"), server.accept()[0].recv(5).decode())
"""
    assert box.output(*mode, *python(script)) == "127.0.0.1 hello\n"


def test_loopback_satisfies_ai_addrconfig(box):
    script = """
import socket as s
for host, family in ("localhost", s.AF_INET), ("localhost", s.AF_INET6), ("::1", s.AF_UNSPEC):
    print(s.getaddrinfo(host, 80, family, flags=s.AI_ADDRCONFIG)[0][4][0])
"""
    assert box.output(*python(script)).split() == ["127.0.0.1", "::1", "::1"]


def test_hosts_loopback_is_reachable_only_when_unrestricted(box, mode):
    listener = listen(box, socket.AF_INET, ("127.0.0.1", 0))
    attempt = ("connect-loopback", listener.getsockname()[1])
    assert box.attempt(*attempt, flags=mode) == "ECONNREFUSED"
    assert connections(listener) == 0
    assert box.attempt(*attempt, flags=[*mode, *UNRESTRICTED]) == "ok"
    assert connections(listener) == 1


def test_unrestricted_network_gets_the_hosts_resolver_settings(box, mode):
    command = ("cat", "/etc/resolv.conf", "/etc/hosts")
    assert box.run(*mode, *UNRESTRICTED, *command).out.startswith(box.host(*command[:2]).out)


def test_unrestricted_network_with_a_credential_is_refused(box):
    env = {"API_KEY": token()}
    for flags in (UNRESTRICTED, box.policy(network={"unrestricted": True})):
        error = box.refusal(*flags, "--credential", "API_KEY", env=env)
        assert error["code"] == "network_egress_unbounded"


def test_network_true_is_refused(box):
    assert box.refusal(*box.policy(network=True))["code"] == "network_egress_unbounded"


class TestUnixSockets:
    @pytest.mark.parametrize("address", ["socket", "/tmp/{}", "\\x00{}"])
    def test_work_within_the_sandbox(self, box, mode, address):
        address = address.format(token())
        script = f"""
import socket
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("{address}")
server.listen()
client.connect("{address}")
client.sendall(b"hello")
print(server.accept()[0].recv(5).decode())
"""
        assert box.output(*mode, *python(script)) == "hello\n"

    def test_hosts_socket_in_tmp_is_absent(self, box, tmp_box, mode):
        path = tmp_box.outside / "socket"
        listener = listen(box, socket.AF_UNIX, str(path))
        assert box.attempt("connect-unix", path, flags=mode) == "ENOENT"
        assert box.attempt_unconfined("connect-unix", path) == "ok"
        assert connections(listener) == 1

    @pytest.mark.parametrize("flags", ["--read ../outside", "--read-host"])
    def test_hosts_socket_in_a_readable_tree_is_unreachable_or_reported(self, any_box, flags):
        box, flags = any_box, flags.split()
        path = box.outside / "socket"
        listener = listen(box, socket.AF_UNIX, str(path))
        reported = "host_unix_sockets" in unenforced(box.result(*flags, "true"))
        assert reported == (LANDLOCK_ABI < 9)
        if not reported:
            assert box.attempt("connect-unix", path, flags=flags) in ("EACCES", "ENOENT")
        assert box.attempt_unconfined("connect-unix", path) == "ok"
        assert connections(listener) == 1

    def test_hosts_abstract_socket_is_unreachable(self, box):
        name = token()
        listener = listen(box, socket.AF_UNIX, "\0" + name)
        assert box.attempt("connect-unix", "@" + name) == "ECONNREFUSED"
        assert box.attempt_unconfined("connect-unix", "@" + name) == "ok"
        assert connections(listener) == 1

    def test_abstract_socket_on_the_hosts_network_is_unreachable_or_reported(self, box):
        name = token()
        listener = listen(box, socket.AF_UNIX, "\0" + name)
        reported = "abstract_unix_sockets" in unenforced(box.result(*UNRESTRICTED, "true"))
        outcome = box.attempt("connect-unix", "@" + name, flags=UNRESTRICTED)
        expected = (True, "ok", 1) if LANDLOCK_ABI < 6 else (False, "EPERM", 0)
        assert (reported, outcome, connections(listener)) == expected

    @pytest.mark.parametrize("error", [errno.ENOSYS, errno.EOPNOTSUPP], ids=["absent", "disabled"])
    def test_host_without_landlock_runs_and_says_what_it_lacks(self, box, error):
        result = box.result(*UNRESTRICTED, "--read", box.outside, "true",
                            via=failing("landlock_create_ruleset", error))
        assert result["status"] == "ok"
        assert {"host_unix_sockets", "abstract_unix_sockets"} <= unenforced(result)
        assert all(entry["reason"] for entry in result["not_enforced"])
        assert not unenforced(result) & set(result["enforced"])


def test_init_does_not_show_the_hosts_sockets(box):
    name = token()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        assert name in box.output("--unrestricted-network", "cat", "/proc/1/net/unix")
        assert name not in box.output("cat", "/proc/1/net/unix")
