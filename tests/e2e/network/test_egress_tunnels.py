"""What passes through a tunnel, however the client got it: CONNECT, SOCKS5 or transparently."""

import contextlib
import os
import select
import socket
import ssl
import struct
import threading

import pytest

from support.egress import ALLOW, PORT, ROUTES, TUNNELS, allow, denied, request, response
from support.harness import python
from support.networks import WEB
from support.servers import echo, read_all, read_exactly

pytestmark = pytest.mark.tools

RAW = allow(f"allowed.test:{PORT}")


def client_hello(name, record_size=1 << 14):
    """OpenSSL's hello for that name, cut into records of that size."""
    out = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    start, message = out.read(5)[:3], out.read()
    pieces = (message[at:at + record_size] for at in range(0, len(message), record_size))
    return b"".join(start + struct.pack("!H", len(piece)) + piece for piece in pieces)


def send_and_close(client, data, step=1 << 16):
    """Returns when the other end has closed too."""
    with contextlib.suppress(OSError):
        for at in range(0, len(data), step):
            client.sendall(data[at:at + step])
        client.shutdown(socket.SHUT_WR)
    return read_all(client)


class TestNameInside:
    @pytest.mark.parametrize("record_size, step", [(1 << 14, 1 << 16), (1 << 14, 1), (3, 1 << 16)],
                             ids=["whole", "byte-by-byte", "tiny-records"])
    def test_tls_server_name_must_be_allowed(self, net, route, record_size, step):
        received = net.servers.record(PORT)
        inside = net.inside(*RAW)
        good, bad = (client_hello(name, record_size) for name in ("ALLOWED.test", "denied.test"))
        for hello in (good, bad):
            send_and_close(inside.tunnel(route, "allowed.test", PORT), hello, step)
        assert list(denied(inside.finish())) == [f"denied.test:{PORT}"]
        net.servers.settle()
        # What comes before the version passes if the client pauses there.
        whole, start = sorted([*received, b""], key=len, reverse=True)[:2]
        assert whole == good and len(start) < 16

    def test_hello_whose_start_has_passed_is_still_checked(self, net, accepted):
        inside = net.inside(*RAW)
        client, server = inside.tunnel("transparent", "allowed.test", PORT), accepted()
        hello = client_hello("denied.test")
        client.sendall(hello[:4])
        assert read_exactly(server, 4) == hello[:4]
        client.sendall(hello[4:])
        assert read_all(server) == b""
        assert list(denied(inside.finish())) == [f"denied.test:{PORT}"]

    def test_hello_without_a_name_passes_to_an_allowed_address(self, net, route):
        client = net.inside(*allow(WEB)).tunnel(route, WEB, 443)
        with net.shared_network.client_tls.wrap_socket(client, server_hostname=WEB) as secure:
            secure.sendall(request("/", WEB))
            assert response(secure) == (200, f"{WEB} /")

    def test_allowed_address_does_not_admit_the_names_that_it_serves(self, net, route):
        received = net.servers.record(PORT)
        inside = net.inside(*allow(f"{WEB}:{PORT}"))
        for data in (client_hello("denied.test"), request("/", "denied.test")):
            send_and_close(inside.tunnel(route, WEB, PORT), data)
        inside.finish()
        net.servers.settle()
        assert not any(received)

    @pytest.mark.parametrize("data", [
        request("/", "denied.test"),
        request("http://denied.test/", "allowed.test"),
        request("/", "allowed.test", "hOsT: denied.test"),
        request("/", "denied.test", method="PROPFIND"),
        request("/", "denied.test").replace(b"\r\n", b"\n"),
        request("/" + "x" * 20_000, "denied.test"),
        b"\r\n" + request("/", "denied.test"),
    ], ids=["host", "target", "second-host", "method", "bare-newlines", "long", "blank-line"])
    def test_http_host_must_be_allowed(self, net, route, data):
        received = net.servers.record(PORT)
        inside = net.inside(*RAW)
        send_and_close(inside.tunnel(route, "allowed.test", PORT), data, step=7)
        inside.finish()
        net.servers.settle()
        # Until its first line ends, a request cannot be told from another protocol.
        assert b"\n" not in b"".join(received).lstrip()

    @pytest.mark.parametrize("headers", [(), ("Connection: Upgrade", "Upgrade: declined")],
                             ids=["kept-alive", "after-a-declined-upgrade"])
    def test_later_requests_are_checked_too(self, net, route, headers):
        inside = net.inside(*ALLOW)
        client = inside.tunnel(route, "allowed.test", 80)
        client.sendall(request("/first", "allowed.test", *headers))
        assert response(client)[0] == 200
        send_and_close(client, request("/second", "denied.test"))
        result = inside.finish()
        assert (net.paths(), list(denied(result))) == (["/first"], ["denied.test:80"])

    def test_request_sent_after_the_server_spoke_is_checked(self, net, route, accepted):
        client, server = net.inside(*RAW).tunnel(route, "allowed.test", PORT), accepted()
        server.sendall(b"!")
        assert client.recv(1) == b"!"
        client.sendall(request("/", "denied.test"))
        assert read_all(server) == b""

    def test_upgrade_passes(self, net, route):
        client = net.inside(*ALLOW).tunnel(route, "allowed.test", 80)
        client.sendall(request("/", "allowed.test", "Connection: Upgrade", "Upgrade: echo"))
        assert response(client)[0] == 101
        client.sendall(b"\x81\x02hi")
        assert read_exactly(client, 4) == b"\x81\x02hi"


class TestOtherProtocols:
    def test_server_may_speak_first(self, net, route, accepted):
        client, server = net.inside(*RAW).tunnel(route, "allowed.test", PORT), accepted()
        server.sendall(b"220 ready\r\n")
        assert read_exactly(client, 11) == b"220 ready\r\n"
        client.sendall(b"EHLO denied.test\r\n")
        assert read_exactly(server, 18) == b"EHLO denied.test\r\n"

    def test_client_may_speak_first_and_wait(self, net, route):
        net.servers.serve(PORT, echo)
        inside = net.inside(*RAW)
        for opening in (b"\0\0\0\x08\x04\xd2\x16\x2f", b"SSH-2.0-test\r\n", b"*1\r\n$4\r\nPING\r\n",
                        b"PING\r\n", b"GET key\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                        b"get /page\r\n", struct.pack("<4i", 790, 1, 0, 2013) + bytes(774)):
            client = inside.tunnel(route, "allowed.test", PORT)
            client.sendall(opening)
            assert read_exactly(client, len(opening)) == opening

    @pytest.mark.parametrize("opening", [b"hello there", b"\x16\x03"], ids=["http", "tls"])
    def test_opening_that_could_yet_be_checked_is_not_held_for_ever(self, net, opening):
        net.servers.serve(PORT, echo)
        inside = net.inside(*RAW)
        clients = [inside.tunnel(route, "allowed.test", PORT) for route in TUNNELS]
        for client in clients:
            client.sendall(opening)
        assert {read_exactly(client, len(opening)) for client in clients} == {opening}

    def test_such_an_opening_passes_before_a_half_close(self, net, route):
        net.servers.serve(PORT, echo)
        client = net.inside(*RAW).tunnel(route, "allowed.test", PORT)
        assert send_and_close(client, b"hello") == b"hello"


class TestFlow:
    @pytest.mark.parametrize("order", [1, -1], ids=["client-first", "server-first"])
    def test_half_close_leaves_the_other_direction_open(self, net, route, accepted, order):
        first, second = (net.inside(*RAW).tunnel(route, "allowed.test", PORT), accepted())[::order]
        for sender, receiver in ((first, second), (second, first)):
            sender.sendall(b"\0last words")
            sender.shutdown(socket.SHUT_WR)
            assert read_all(receiver) == b"\0last words"

    def test_bulk_data_passes_intact_both_ways_at_once(self, net, route):
        net.servers.serve(PORT, echo)
        client = net.inside(*RAW).tunnel(route, "allowed.test", PORT)
        data = b"\0" + os.urandom(16 << 20)
        sender = threading.Thread(target=client.sendall, args=[data])
        sender.start()
        intact = read_exactly(client, len(data)) == data
        sender.join()
        assert intact

    @pytest.mark.parametrize("order", [1, -1], ids=["slow-server", "slow-client"])
    def test_peer_that_does_not_read_holds_back_its_sender_alone(self, net, accepted, order):
        inside = net.inside(*RAW, *ALLOW)
        sender, receiver = (inside.tunnel("connect", "allowed.test", PORT), accepted())[::order]
        sent = 0
        while select.select([], [sender], [], 0)[1]:
            while select.select([], [sender], [], 0)[1]:
                sent += sender.send(bytes(1 << 18))
                assert sent < 256 << 20, "the broker buffers without bound"
            assert inside.working_routes("allowed.test") == ROUTES
        sender.shutdown(socket.SHUT_WR)
        assert len(read_all(receiver)) == sent

    def test_servers_reset_is_not_passed_off_as_a_clean_end(self, net, route, accepted):
        client, server = net.inside(*RAW).tunnel(route, "allowed.test", PORT), accepted()
        client.sendall(b"\0")
        assert server.recv(1) == b"\0"
        server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        server.close()
        with pytest.raises(ConnectionResetError):
            client.recv(1)

    @pytest.mark.parametrize("size", [5, 4 << 20])
    def test_data_sent_just_before_the_command_exits_arrives(self, net, size):
        received = net.servers.record(PORT)
        script = f"""
import os, socket
socket.create_connection(("allowed.test", {PORT})).sendall(bytes({size}))
os._exit(0)
"""
        net.output(*RAW, *python(script))
        net.servers.settle()
        assert [len(each) for each in received] == [size]


def test_server_inside_shares_a_port_number_with_an_allowed_host(net):
    inside = net.inside(*allow("allowed.test:8080"))
    assert inside.fetches("transparent", "allowed.test", 8080)
    server = inside.call("create_server", ("127.0.0.1", 8080))
    inside.connect(("localhost", 8080)).sendall(b"inside")
    with server.accept()[0] as connection:
        assert connection.recv(6) == b"inside"
    assert inside.fetches("transparent", "allowed.test", 8080)
    assert inside.finish()["denials"] == []
