"""Bytes are neither lost nor given to the wrong party, and a stream that was cut short says so."""

import os
import signal
import socket
import struct
import time

import pytest

from support.egress import PORT, allow, request, response
from support.harness import PATIENCE, python
from support.processes import children, wait_until
from support.servers import read_all, read_exactly, read_head

pytestmark = pytest.mark.tools

RULES = allow(f"allowed.test:{PORT}", "allowed.test:80")
FIRST = request(f"http://allowed.test:{PORT}/", f"allowed.test:{PORT}")
SECOND = request("http://allowed.test/second", "allowed.test")


def reply(body):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def test_a_server_that_stays_cannot_hold_up_or_answer_for_the_next(net, accepted):
    client = net.inside(*RULES).connect()
    client.sendall(FIRST)
    server = accepted()
    read_head(server)
    server.sendall(reply(b"first"))
    assert response(client) == (200, "first")
    client.sendall(SECOND)
    assert server.recv(1) == b""
    server.sendall(reply(b"forged"))
    status, body = response(client)
    assert status == 200 and body != "forged"


def test_a_pipelined_request_waits_for_the_reply_before_it(net, accepted):
    inside = net.inside(*RULES)
    client = inside.connect()
    client.sendall(FIRST + SECOND)
    server = accepted()
    read_head(server)
    assert inside.fetches("plain", "allowed.test")
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.recv(1)
    server.sendall(reply(b"first") + reply(b"forged"))
    assert response(client) == (200, "first")
    assert response(client)[1] != "forged"


def test_an_upload_outlasts_the_command_while_the_server_reads(net, accepted):
    script = f"import socket; socket.create_connection(('allowed.test', {PORT}))" \
             ".sendall(bytes(12 << 20))"
    process = net.start(*RULES, *python(script))
    server, size = accepted(), 0
    while part := server.recv(1 << 16):
        size += len(part)
        if len(children(process.pid)) == 1:
            time.sleep(0.02)
    assert (size, process.wait(PATIENCE)) == (12 << 20, 0)


def test_urgent_data_does_not_end_the_stream(net, accepted):
    client = net.inside(*RULES).tunnel("transparent", "allowed.test", PORT)
    server = accepted()
    client.sendall(b"\0before")
    assert read_exactly(server, 7) == b"\0before"
    client.send(b"!", socket.MSG_OOB)
    client.sendall(b"after")
    client.shutdown(socket.SHUT_WR)
    assert read_all(server) == b"after"


def test_the_brokers_death_is_no_clean_end(net, accepted):
    inside = net.inside(*RULES)
    client = inside.tunnel("connect", "allowed.test", PORT)
    accepted().sendall(b"part")
    assert read_exactly(client, 4) == b"part"
    os.kill(inside.broker(), signal.SIGKILL)
    with pytest.raises(ConnectionResetError):
        client.recv(1)
    inside.finish("egress_broker_died")


def test_a_reset_during_an_upload_is_no_clean_end(net, accepted):
    client = net.inside(*RULES).tunnel("connect", "allowed.test", PORT)
    server = accepted()
    client.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(4096):
            client.send(bytes(1 << 16))
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.close()
    wait_until(lambda: client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) != b"\1")
    with pytest.raises(ConnectionResetError):
        client.recv(1)


def test_localhost_opens_both_ports_beside_a_literal_and_obeys_a_denied_address(net):
    net.serve_web("host")
    assert net.inside(*allow("127.0.0.1:80", "localhost")).connect(("127.0.0.1", 443))
    inside = net.inside(*allow("localhost"), "--deny-host", "127.0.0.1", "--deny-host", "[::1]")
    assert inside.working_routes("localhost") == ()
