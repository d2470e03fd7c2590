"""The Landlock backend: servers and their clients, both inside, kept apart from the host."""

import errno
import socket
from subprocess import PIPE

import pytest

from landlock.test_network import bound, was_reached
from support.egress import allow, denied
from support.harness import python, read_line, token
from support.landlock import SCOPES, UNIX_PATHS

pytestmark = pytest.mark.landlock_backend

NETWORKS = pytest.mark.parametrize("flags", [(), allow("unused.invalid")],
                                   ids=["none", "allow-list"])

PRELUDE = """
import errno, os, sys, threading, time
from socket import *

def attempt(function, *words):
    try:
        function(*words)
        print("ok", flush=True)
    except OSError as error:
        print(errno.errorcode.get(error.errno, "timeout"), flush=True)

def listening(family, address, backlog=8):
    server = socket(family)
    server.bind(address)
    server.listen(backlog)
    return server

def talk(server, family, address):
    with socket(family) as client:
        client.connect(address)
        client.sendall(b"hello")
    with server.accept()[0] as peer:
        assert peer.makefile().read() == "hello"
"""


def script(text, *arguments):
    return python(PRELUDE + text, *arguments)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@NETWORKS
def test_client_reaches_its_server(abi_box, flags):
    """Each port was found free by another socket, as test suites do."""
    abi_box.output(*flags, *script("""
ways = [(AF_INET, "127.0.0.1", AF_INET, "localhost"), (AF_INET, "", AF_INET, "127.0.0.2")]
if sys.argv[1] == "True":
    ways += [(AF_INET6, "::1", AF_INET6, "::1"), (AF_INET6, "::", AF_INET, "127.0.0.1"),
             (AF_INET, "", AF_INET6, "::ffff:127.0.0.1"), (AF_INET6, "::", AF_INET6, "::")]
for family, host, clients_family, target in ways:
    with socket(family) as finder:
        finder.bind((host, 0))
        port = finder.getsockname()[1]
    with listening(family, (host, port)) as server:
        server.listen()
        talk(server, clients_family, (target, port))
    assert socket(clients_family).connect_ex((target, port)) == errno.ECONNREFUSED
for path in "socket", os.path.relpath(os.environ["TMPDIR"]) + "/s":
    with listening(AF_UNIX, path) as server:
        talk(server, AF_UNIX, path)
    assert socket(AF_UNIX).connect_ex(path) == errno.ECONNREFUSED
    assert os.stat(path).st_mode & 0o7000 == 0
""", has_ipv6()))


def test_abstract_server_is_reached_from_abi_6_on(abi_box):
    assert abi_box.output(*script("""
with socket(AF_UNIX) as finder:
    finder.bind("")
    name = finder.getsockname()
attempt(talk, listening(AF_UNIX, name), AF_UNIX, name)
""")) == ("ok\n" if abi_box.abi >= SCOPES else "EACCES\n")


@NETWORKS
def test_abstract_name_is_taken_only_from_abi_9_on_and_without_an_allow_list(abi_box, flags):
    works = abi_box.abi >= UNIX_PATHS and not flags
    words = script("""
for name in sys.argv[1], "x" + sys.argv[1][-4:], sys.argv[1][-4:]:
    attempt(listening, AF_UNIX, chr(0) + name)
attempt(socket(AF_UNIX).listen)
""", token())
    assert abi_box.output(*flags, *words).split() == [*3 * ["ok" if works else "EACCES"], "EINVAL"]


def test_socket_file_of_another_run_cannot_be_claimed_before_it_listens(box):
    other = box.start(*script("""
server = socket(AF_UNIX)
server.bind("theirs")
print("bound", flush=True), input()
server.listen()
attempt(talk, server, AF_UNIX, "theirs"), input()
"""), stdin=PIPE)
    assert read_line(other.stdout) == "bound\n"
    thief = box.start(*script("""
own = socket(AF_UNIX)
own.bind("mine")
os.chmod("theirs", 0o700), os.unlink("mine"), os.link("theirs", "mine")
attempt(own.listen), input()
attempt(socket(AF_UNIX).connect, "theirs")
"""), stdin=PIPE)
    assert read_line(thief.stdout) == "ok\n"
    other.stdin.write(b"\n"), other.stdin.flush()
    assert read_line(other.stdout) == "ok\n"
    assert thief.communicate(b"\n")[0] == b"EACCES\n"


def test_socket_file_may_be_changed_before_it_listens(box):
    box.output(*script("""
server = socket(AF_UNIX)
os.fchmod(server.fileno(), 0o700)
server.bind("first")
os.chown("first", -1, os.getgid()), os.chmod("first", 0o600), os.rename("first", "second")
server.listen()
talk(server, AF_UNIX, "second")
assert os.stat("second").st_mode & 0o7777 == 0o600
"""))


def test_undumpable_process_can_listen(box):
    box.output(*script("""
import ctypes
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
path = os.environ["TMPDIR"] + "/s"
server = listening(AF_UNIX, path)
ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)
talk(server, AF_UNIX, path)
"""))


def test_client_waits_for_a_full_backlog_and_the_monitor_does_not(box):
    box.output(*script("""
server = listening(AF_UNIX, "socket", 0)
clients = [socket(AF_UNIX) for _ in range(4)]
threads = [threading.Thread(target=client.connect, args=["socket"]) for client in clients]
for thread in threads:
    thread.start()
time.sleep(0.05)
os.chmod(".", 0o700)
peers = [server.accept() for _ in clients]
for thread in threads:
    thread.join()
assert {client.getpeername() for client in clients} == {"socket"}
"""))


def test_writer_learns_that_its_peer_has_closed(box):
    assert box.output(*script("""
server = listening(AF_INET, ("127.0.0.1", 0))
create_connection(server.getsockname()).close()
peer = server.accept()[0]
peer.recv(1), peer.settimeout(20)
attempt(peer.sendall, bytes(1 << 26))
""")) in ("EPIPE\n", "ECONNRESET\n")


def test_closed_sockets_do_not_use_up_the_monitors(box):
    box.output(*script("""
first = socket()
for _ in range(1200):
    socket().close()
first.listen()
talk(first, AF_INET, first.getsockname())
"""))


def test_host_cannot_connect_to_a_server(abi_box):
    def connects(*flags):
        process = abi_box.start(*flags, *script("""
server = listening(AF_INET, ("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
input()
"""), stdin=PIPE)
        with socket.socket() as client:
            client.settimeout(30 if flags else 0.1)
            outcome = client.connect_ex(("127.0.0.1", int(read_line(process.stdout))))
        process.communicate(b"\n")
        return outcome

    assert (connects(), connects("--unrestricted-network")) == (errno.EAGAIN, 0)


def test_what_keeps_a_socket_apart_cannot_be_undone(box):
    words = script("""
import struct
own = socket()
print(own.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).rstrip(b"\\0") == b"lo")
attempt(own.setsockopt, SOL_SOCKET, SO_BINDTODEVICE, b"")
for option in 14, 32:  # TCP_MD5SIG and TCP_MD5SIG_EXT
    attempt(own.setsockopt, IPPROTO_TCP, option, struct.pack("H128xH4x80s", AF_INET, 1, b"k"))
""")
    assert box.output(*words).split() == ["True", "EPERM", "EACCES", "EACCES"]
    assert box.host(*words).out.split() == ["False", "ok", "ok", "ok"]


def test_older_call_for_a_routing_header_is_refused(box):
    words = script("attempt(socket().setsockopt, IPPROTO_IPV6, 6, b'')")  # IPV6_2292PKTOPTIONS
    assert (box.output(*words), box.host(*words).out) == ("EACCES\n", "ENOPROTOOPT\n")


def test_port_of_a_host_server_cannot_be_shared(box):
    server = box.cleanup.enter_context(socket.create_server(("127.0.0.1", 0), reuse_port=True))
    words = script("""
own = socket()
own.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
attempt(own.bind, ("127.0.0.1", int(sys.argv[1])))
""", server.getsockname()[1])
    assert (box.output(*words), box.host(*words).out) == ("EADDRINUSE\n", "ok\n")


def test_accepted_socket_cannot_be_aimed_anew(abi_box):
    """It has the key only for its own peer."""
    server = bound(abi_box, socket.AF_INET, ("127.0.0.3", 0))
    words = script(f"""
import ctypes
server = listening(AF_INET, ("127.0.0.1", 0))
client = create_connection(server.getsockname())
peer = server.accept()[0]
ctypes.CDLL(None).connect(peer.fileno(), bytes(16), 16)
peer.connect_ex({server.getsockname()})
""")
    abi_box.output(*words)
    assert not was_reached(server)
    assert abi_box.host(*words).returncode == 0 and was_reached(server)


def test_each_refusal_says_why(abi_box):
    port = bound(abi_box, socket.AF_INET, ("127.0.0.1", 0)).getsockname()[1]
    bound(abi_box, socket.AF_UNIX, str(abi_box.work / "socket"))
    result = abi_box.result(*script(f"""
attempt(socket().connect, ("127.0.0.1", {port}))
attempt(socket(AF_UNIX).connect, "socket")
attempt(socket, AF_INET, SOCK_DGRAM)
attempt(socket().bind, ("192.0.2.77", 0))
"""))
    assert result["stdout"].split() == [*3 * ["EACCES"], "EADDRNOTAVAIL"]
    assert "--allow-host" in denied(result)[f"127.0.0.1:{port}"]
    hint = denied(result)[f"{abi_box.work}/socket"]
    assert hint.startswith("--socket") and ("ABI 9" in hint) == (abi_box.abi < UNIX_PATHS)
    calls = {each["target"].split()[0]: each["hint"] for each in result["denials"]
             if each["kind"] == "syscall"}
    assert calls.keys() == {"socket", "bind"} and "--unrestricted-network" in calls["socket"]


def test_own_server_is_not_asked_for_at_the_proxy(box):
    assert box.output(*allow("unused.invalid"), *python("""
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.handle_request).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/").status)
""")) == "200\n"
