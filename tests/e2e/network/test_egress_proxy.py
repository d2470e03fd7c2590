"""The HTTP and SOCKS5 proxy inside, and the variables that name it."""

import os
import socket

import pytest

from support.egress import ALLOW, PROXY, Refused, allow, request, response, socks_request
from support.harness import python
from support.networks import MIRROR, WEB
from support.servers import echo, read_all, read_exactly

pytestmark = pytest.mark.tools

CHUNKED = "Transfer-Encoding: chunked"


def get(host, path="/", *headers, **options):
    return request(f"http://{host}{path}", host, *headers, **options)


def post(*headers, body=b""):
    return get("allowed.test", "/", *headers, method="POST", body=body)


def test_usual_variables_name_the_proxy(net, mode):
    lines = net.output(*mode, *ALLOW, "env").splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
        assert variables[name] == "http://%s:%d" % PROXY
    assert variables["ALL_PROXY"] == "socks5h://%s:%d" % PROXY
    for name in ("NO_PROXY", "no_proxy"):
        assert {"localhost", "127.0.0.1", "::1"} <= set(variables[name].split(","))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_server_inside_is_reachable_by_a_client_that_obeys_the_variables(net, host):
    script = f"""
import http.server, threading, urllib.request
server = http.server.HTTPServer(("", 3000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.handle_request).start()
print(urllib.request.urlopen("http://{host}:3000/").status)
"""
    result = net.result(*ALLOW, *python(script))
    assert (result["stdout"], result["denials"]) == ("200\n", [])


class TestPlainRequests:
    def test_server_gets_the_request_without_what_was_meant_for_the_proxy(self, net):
        client = net.inside(*ALLOW).connect()
        client.sendall(get("allowed.test", "/a%20b?c=d", "X-Kept: yes",
                           "Proxy-Authorization: Basic eDp5", "Proxy-Connection: keep-alive"))
        assert response(client) == (200, "allowed.test /a%20b?c=d")
        assert dict(net.web.log[0].headers) == {"Host": "allowed.test", "X-Kept": "yes"}

    @pytest.mark.parametrize("pipelined", [False, True], ids=["kept-alive", "pipelined"])
    def test_each_request_is_checked_and_goes_to_its_own_host(self, net, pipelined):
        inside = net.inside(*ALLOW, *allow("listed.test"))
        client = inside.connect()
        hosts = ["allowed.test", "allowed.test", "listed.test", "allowed.test", "denied.test"]
        requests = [get(host, f"/{n}") for n, host in enumerate(hosts)]
        answers = []
        for data in [b"".join(requests), b"", b"", b"", b""] if pipelined else requests:
            if data:
                client.sendall(data)
            answers.append(response(client))
        assert answers[:4] == [(200, f"{host} /{n}") for n, host in enumerate(hosts[:4])]
        assert answers[4][0] == 403
        inside.finish()
        assert net.paths() == ["/0", "/1", "/2", "/3"]
        assert [each.address for each in net.arrivals()][-3:] == [WEB, MIRROR, WEB]

    @pytest.mark.parametrize("target, host", [("allowed.test", "denied.test"),
                                              ("denied.test", "allowed.test"),
                                              ("allowed.test@denied.test", "allowed.test")])
    def test_target_and_host_header_must_both_be_allowed(self, net, target, host):
        inside = net.inside(*ALLOW)
        client = inside.connect()
        client.sendall(request(f"http://{target}/", host))
        assert response(client)[0] in ((400, 403) if "@" in target else (403,))
        inside.finish()
        assert net.requests() == []

    @pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
    def test_body_passes_whole_and_is_not_taken_for_a_request(self, net, chunked):
        body = get("denied.test") + os.urandom(300_000)
        framed = b"%x;note=1\r\n%s\r\n0\r\nTrailer: 1\r\n\r\n" % (len(body), body)
        inside = net.inside(*ALLOW)
        client = inside.connect()
        client.sendall(post(CHUNKED, body=framed) if chunked
                       else post(f"Content-Length: {len(body)}", body=body))
        client.sendall(get("denied.test"))
        assert [response(client)[0] for _ in range(2)] == [200, 403]
        inside.finish()
        assert [each.body for each in net.requests()] == [body]

    def test_body_may_wait_for_100_continue(self, net):
        client = net.inside(*ALLOW).connect()
        client.sendall(post("Content-Length: 2", "Expect: 100-continue"))
        assert response(client)[0] == 100
        client.sendall(b"hi")
        assert response(client)[0] == 200

    def test_request_may_come_byte_by_byte(self, net):
        client = net.inside(*ALLOW).connect()
        for byte in post(CHUNKED, body=b"2\r\nhi\r\n0\r\n\r\n"):
            client.send(bytes([byte]))
        assert (response(client)[0], net.web.log[0].body) == (200, b"hi")

    def test_response_comes_after_a_half_close(self, net):
        client = net.inside(*ALLOW).connect()
        client.sendall(get("allowed.test"))
        client.shutdown(socket.SHUT_WR)
        assert read_all(client).endswith(b"\r\n\r\nallowed.test /")

    def test_upgrade_passes(self, net):
        client = net.inside(*ALLOW).connect()
        client.sendall(get("allowed.test", "/", "Connection: Upgrade", "Upgrade: echo"))
        assert response(client)[0] == 101
        client.sendall(b"\x81\x02hi")
        assert read_exactly(client, 4) == b"\x81\x02hi"

    UNFIT = {
        "length-and-chunked": (400, post("Content-Length: 5", CHUNKED, body=b"0\r\n\r\n")),
        "two-lengths": (400, post("Content-Length: 0", "Content-Length: 2", body=b"hi")),
        "signed-length": (400, post("Content-Length: +2", body=b"hi")),
        "overflowing-length": (400, post(f"Content-Length: {2**64 + 2}", body=b"hi")),
        "chunked-not-last": (400, post(f"{CHUNKED}, gzip", body=b"0\r\n\r\n")),
        "space-before-colon": (400, post("Content-Length : 2", body=b"hi")),
        "folded-header": (400, post("X: y", " Content-Length: 2", body=b"hi")),
        "bare-carriage-return": (400, post("X: y\rHost: denied.test")),
        "two-hosts": (400, post("Host: denied.test")),
        "no-http": (400, b"nonsense\r\n\r\n"),
        "long-head": (431, post("X: " + "x" * 65536)),
    }

    @pytest.mark.parametrize("status, data", UNFIT.values(), ids=UNFIT)
    def test_unfit_request_reaches_no_server(self, net, status, data):
        inside = net.inside(*ALLOW)
        client = inside.connect()
        client.sendall(data)
        assert response(client)[0] == status
        assert read_all(client) == b""
        inside.finish()
        assert net.arrivals() == []

    def test_head_just_within_the_bound_passes(self, net):
        client = net.inside(*ALLOW).connect()
        client.sendall(get("allowed.test", "/", "Cookie: " + "x" * 60_000))
        assert response(client)[0] == 200


@pytest.mark.parametrize("method", ["GET", "CONNECT"])
class TestAnswers:
    def answer(self, inside, method, target):
        client = inside.connect()
        client.sendall(get(target) if method == "GET" else request(target, target, method=method))
        return response(client)

    def test_denial_is_a_403_that_says_what_the_result_says(self, net, method):
        inside = net.inside(*ALLOW)
        status, body = self.answer(inside, method, "denied.test:8080")
        denial, = inside.finish()["denials"]
        assert status == 403 and denial["target"] in body and denial["hint"] in body

    def test_failure_to_dial_is_a_502_and_no_denial(self, net, method):
        net.dns.zone["unknown.test"] = None
        inside = net.inside(*allow("allowed.test:9", "unknown.test"))
        for target in ("allowed.test:9", "unknown.test:80"):
            assert self.answer(inside, method, target)[0] == 502
        assert inside.finish()["denials"] == []


def test_data_sent_along_with_the_handshake_is_kept(net):
    net.servers.serve(7000, echo)
    inside = net.inside(*allow("allowed.test:7000"))
    connect, socks = inside.connect(), inside.connect()
    connect.sendall(request("allowed.test:7000", "allowed.test", method="CONNECT", body=b"\0early"))
    socks.sendall(b"\5\1\0" + socks_request("allowed.test", 7000) + b"\0early")
    assert response(connect)[0] == 200
    assert read_exactly(socks, 12)[:4] == b"\5\0\5\0"
    assert read_exactly(connect, 6) == read_exactly(socks, 6) == b"\0early"


class TestSocks:
    @pytest.mark.parametrize("host, code", [("denied.test", 2), ("allowed.test", 5)],
                             ids=["not-allowed", "connection-refused"])
    def test_reply_tells_a_denial_from_a_failure(self, net, host, code):
        with pytest.raises(Refused) as refusal:
            net.inside(*allow("allowed.test:9")).tunnel("socks", host, 9)
        assert refusal.value.args == (code,)

    @pytest.mark.parametrize("command", [2, 3], ids=["bind", "udp-associate"])
    def test_only_connect_is_supported(self, net, command):
        inside = net.inside(*ALLOW)
        client = inside.connect()
        client.sendall(b"\5\1\0" + socks_request("allowed.test", 80, command))
        assert read_all(client)[:4] == b"\5\0\5\7"
        inside.finish()
        assert net.arrivals() == []
