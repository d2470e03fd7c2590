"""The Landlock backend and sockets: no network, its own pairs, and egress by proxy."""

import io
import select
import socket
import tarfile

import pytest

from network.test_egress_clients import CLIENTS, for_each
from support.egress import CA_BUNDLE, PROXY, Net, allow, denied
from support.harness import put, python, token
from support.landlock import UNIX_PATHS, LandlockBox
from support.networks import WEB

pytestmark = pytest.mark.landlock_backend


def bound(box, family, address, kind=socket.SOCK_STREAM):
    server = box.cleanup.enter_context(socket.socket(family, kind))
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def was_reached(server):
    return bool(select.select([server], [], [], 0)[0])


def test_tcp_reaches_the_host_only_with_an_unrestricted_network(abi_box):
    server = bound(abi_box, socket.AF_INET, ("127.0.0.1", 0))
    attempt = ("connect-loopback", server.getsockname()[1])
    assert (abi_box.attempt(*attempt), was_reached(server)) == ("EACCES", False)
    assert abi_box.attempt(*attempt, flags=["--unrestricted-network"]) == "ok"


@pytest.mark.parametrize("flags", [(), allow("unused.invalid")], ids=["none", "allow-list"])
def test_no_other_internet_socket_can_be_made(box, flags):
    mptcp = 262
    assert box.attempt_unconfined("socket", int(socket.AF_INET), int(socket.SOCK_DGRAM), 0) == "ok"
    for family, kind, protocol in ((socket.AF_INET, socket.SOCK_DGRAM, 0),
                                   (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
                                   (socket.AF_INET6, socket.SOCK_DGRAM, 0),
                                   (socket.AF_INET6, socket.SOCK_STREAM, mptcp),
                                   (socket.AF_PACKET, socket.SOCK_RAW, 0)):
        assert box.attempt("socket", int(family), int(kind), protocol, flags=flags) != "ok"


@pytest.mark.parametrize("flags", [(), allow("unused.invalid")], ids=["none", "allow-list"])
def test_hosts_unix_sockets_are_closed(abi_box, flags):
    for name in str(abi_box.work / "socket"), str(abi_box.outside / "socket"), f"@{token()}":
        server = bound(abi_box, socket.AF_UNIX, name.replace("@", "\0"))
        assert abi_box.attempt("connect-unix", name, flags=flags) in ("EACCES", "EPERM")
        assert not was_reached(server)
        assert abi_box.attempt_unconfined("connect-unix", name) == "ok"


def test_one_of_a_pair_cannot_send_to_the_host(abi_box):
    server = bound(abi_box, socket.AF_UNIX, str(abi_box.work / "socket"), socket.SOCK_DGRAM)
    send = python("from socket import *; socketpair(type=SOCK_DGRAM)[0].sendto(b'x', 'socket')")
    assert abi_box.run(*send).returncode in (0, 1) and not was_reached(server)
    assert abi_box.host(*send).returncode == 0 and was_reached(server)


def test_own_pairs_work(abi_box):
    assert abi_box.output(*python("""
import socket
for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET:
    one, other = socket.socketpair(type=kind)
    socket.send_fds(one, [b"first"], [0]), one.send(b"second")
    data, descriptors, *_ = socket.recv_fds(other, 5, 1)
    print(data.decode(), len(descriptors), other.recv(9).decode())
""")) == 3 * "first 1 second\n"


def test_named_socket_is_granted_from_abi_9_on(abi_box):
    path = abi_box.outside / "socket"
    bound(abi_box, socket.AF_UNIX, str(path))
    if abi_box.abi >= UNIX_PATHS:
        assert abi_box.attempt("connect-unix", path, flags=["--socket", path]) == "ok"
    else:
        assert abi_box.refusal("--socket", path)["code"] == "policy_unenforceable"


def test_allowed_port_of_the_hosts_loopback_is_reached_by_the_proxy_alone(abi_box):
    allowed, other = (bound(abi_box, socket.AF_INET, ("127.0.0.1", 0)) for _ in range(2))
    ports = [server.getsockname()[1] for server in (allowed, other)]
    flags = allow(f"localhost:{ports[0]}")
    assert abi_box.attempt("connect-loopback", ports[0], flags=flags) == "EACCES"
    assert not was_reached(allowed)
    result = abi_box.result(*flags, *python(f"""
import socket
for port in {ports}:
    proxy = socket.create_connection({PROXY})
    proxy.sendall(b"CONNECT localhost:%d HTTP/1.1\\r\\n\\r\\n" % port)
    print(proxy.recv(99).split()[1].decode())
"""))
    assert result["stdout"].split() == ["200", "403"], result
    assert (was_reached(allowed), was_reached(other)) == (True, False)
    assert denied(result).keys() == {f"localhost:{ports[1]}"}


def test_socket_cannot_be_aimed_anew(abi_box):
    server = bound(abi_box, socket.AF_INET, ("127.0.0.1", 0))
    script = python(f"""
import contextlib, ctypes, socket
target = {server.getsockname()}
for send in (lambda own: own.connect(target),
             lambda own: own.sendto(b"x", socket.MSG_FASTOPEN, target),
             lambda own: own.sendmsg([b"x"], [], socket.MSG_FASTOPEN, target)):
    own = socket.socket()
    ctypes.CDLL(None).connect(own.fileno(), bytes(16), 16)  # AF_UNSPEC dissolves a connection
    with contextlib.suppress(OSError):
        send(own)
""")
    abi_box.output(*allow("unused.invalid"), *script)
    assert not was_reached(server)
    assert abi_box.host(*script).returncode == 0 and was_reached(server)


def test_address_that_changes_during_connect_leads_nowhere(box):
    server = bound(box, socket.AF_INET, ("127.0.0.1", 0))
    script = python("""
import ctypes, socket, struct, sys, threading
libc = ctypes.CDLL(None)
target = struct.pack("=H", socket.AF_INET) + struct.pack("!HI8x", int(sys.argv[1]), 0x7f000001)
harmless = struct.pack("=H14s", socket.AF_UNIX, b"missing")
address = ctypes.create_string_buffer(harmless)

def swap():
    while True:
        libc.memcpy(address, target, 16), libc.memcpy(address, harmless, 16)

threading.Thread(target=swap, daemon=True).start()
for _ in range(200):
    with socket.socket() as own:
        own.setblocking(False)
        for _ in range(2):
            libc.connect(own.fileno(), address, 16)
""", server.getsockname()[1])
    box.output(*allow("unused.invalid"), *script)
    assert not was_reached(server)
    assert box.attempt_unconfined("connect-loopback", server.getsockname()[1]) == "ok"


class LandlockNet(LandlockBox, Net):
    pass


@pytest.fixture
def net(shared_network):
    box = LandlockNet(shared_network, host=())
    with box.cleanup:
        box.serve_web()
        yield box


def npm(net, content):
    put(net.work / "package.json", "{}")
    with tarfile.open(net.web.site / "thing", "w:gz") as archive:
        for name, text in ("package.json", '{"name": "x", "version": "1.0.0"}'), ("file", content):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return for_each(f'npm install --silent --no-audit --fetch-retries 0 --cafile {CA_BUNDLE} '
                    '--no-update-notifier --no-save "$url" && cat node_modules/x/file')


BY_PROXY = {**{name: CLIENTS[name] for name in ("curl", "curl-socks", "urllib", "git", "java")},
            "npm": npm}


@pytest.mark.tools
@pytest.mark.scopes
@pytest.mark.parametrize("client", BY_PROXY.values(), ids=BY_PROXY)
def test_client_reaches_the_allowed_host_alone(net, client):
    net.web.site.mkdir(exist_ok=True)
    content = token()
    result = net.result(*allow("allowed.test"), *client(net, content),
                        "https://allowed.test/thing", "https://denied.test/thing")
    assert result["stdout"].strip() == content, result["stderr"]
    assert set(net.arrivals()) == {(WEB, 443)}
    assert denied(result).keys() == {"denied.test:443"}


@pytest.mark.tools
@pytest.mark.scopes
@pytest.mark.parametrize("client", ["curl-without-proxy", "node"])
def test_client_that_ignores_the_proxy_reaches_nothing(net, client):
    content = token()
    words = (*CLIENTS[client](net, content), "http://allowed.test/thing", f"http://{WEB}/thing")
    assert net.result(*allow("allowed.test", WEB), *words)["stdout"] == ""
    assert not net.arrivals()
    assert content in net.result("--unrestricted-network", *words)["stdout"]
