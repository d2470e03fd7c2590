"""A caller who is behind a proxy: pinfold goes through it, and the command does not see it."""

import base64
import email
import gzip
import json

import pytest

from support.egress import ALLOW, ROUTES, Refused, allow, denied, request, response
from support.harness import sh, token, unenforced
from support.networks import MIRROR, WEB
from support.servers import echo, read_all, read_exactly, read_head, relay

pytestmark = pytest.mark.tools

PORT = 3128
URL = f"http://{MIRROR}:{PORT}"


class Upstream:
    """A CONNECT proxy that takes every name for WEB."""

    def __init__(self, net, side="internet"):
        self.net, self.targets, self.authorizations, self.status = net, [], set(), 200
        net.servers.serve(PORT, self.handle, side)

    def handle(self, client):
        line, _, fields = read_head(client).partition(b"\r\n")
        method, target, _ = line.decode().split()
        self.targets.append((method, target))
        self.authorizations.add(email.message_from_bytes(fields)["Proxy-Authorization"])
        client.sendall(b"HTTP/1.1 %d Whatever\r\nVia: test\r\n\r\n" % self.status)
        if self.status == 200:
            with self.net.networks.new_socket("internet") as server:
                server.connect((WEB, int(target.rpartition(":")[2])))
                relay(client, server)


class Forwarder:
    """A proxy for plain HTTP that, like many, allows no CONNECT and quotes requests in errors."""

    URL = f"http://{MIRROR}:{PORT + 1}"

    def __init__(self, net):
        self.net, self.lines, self.heads = net, [], []
        net.servers.serve(PORT + 1, self.handle)

    def handle(self, client):
        head = read_head(client)
        method, url, _ = head.split(b"\r\n")[0].decode().split()
        self.lines.append(f"{method} {url}")
        self.heads.append(head)
        if method == "CONNECT" or url.endswith("/error"):
            client.sendall(b"HTTP/1.1 403 No\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head))
            return
        with self.net.networks.new_socket("internet") as server:
            server.connect((WEB, 80))
            server.sendall(head.replace(url.encode(), b"/" + url.split("/", 3)[3].encode(), 1))
            relay(client, server)


class TestHttpProxy:
    def test_gets_plain_http_by_every_route_and_https_proxy_gets_the_rest(self, net):
        forwarder, upstream = Forwarder(net), Upstream(net)
        net.servers.serve(7000, echo)
        inside = net.inside(*allow("allowed.test:*"),
                            env={"http_proxy": Forwarder.URL, "https_proxy": URL})
        assert inside.working_routes("allowed.test") == ROUTES
        assert inside.fetches("transparent", "allowed.test", 8080)
        assert inside.working_routes("denied.test") == ()
        client = inside.tunnel("transparent", "allowed.test", 7000)
        client.sendall(b"\0ping")
        assert read_exactly(client, 5) == b"\0ping"
        client.close()
        assert "address_guard" in unenforced(inside.finish())
        assert forwarder.lines == [*(f"GET http://allowed.test/{route}" for route in ROUTES),
                                   "GET http://allowed.test:8080/transparent"]
        assert upstream.targets == [("CONNECT", "allowed.test:7000")]

    def test_server_that_speaks_first_is_reached_without_it(self, net):
        net.servers.serve(7000, lambda connection: connection.sendall(b"220 ready"))
        inside = net.inside(*allow("allowed.test:7000"), env={"HTTP_PROXY": Forwarder.URL})
        assert read_all(inside.tunnel("transparent", "allowed.test", 7000)) == b"220 ready"

    def test_each_request_of_a_connection_is_checked_and_forwarded(self, net):
        forwarder = Forwarder(net)
        inside = net.inside(*ALLOW, env={"http_proxy": Forwarder.URL})
        client, body = inside.tunnel("transparent", "allowed.test", 80), gzip.compress(b"data")
        client.sendall(request("/1", "allowed.test", "Transfer-Encoding: gzip, chunked",
                               method="POST", body=b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
                       + request("/2", "allowed.test") + request("/3", "denied.test"))
        assert [response(client)[0] for _ in range(3)] == [200, 200, 403]
        assert list(denied(inside.finish())) == ["denied.test:80"]
        assert forwarder.lines == ["POST http://allowed.test/1", "GET http://allowed.test/2"]
        assert net.requests()[0].body == body

    @pytest.mark.parametrize("user", ["", "user:password@"], ids=["open", "with-password"])
    def test_error_page_is_withheld_if_it_could_quote_a_password(self, net, user):
        forwarder = Forwarder(net)
        inside = net.inside(*ALLOW, env={"http_proxy": Forwarder.URL.replace("//", f"//{user}")})
        assert inside.fetches("plain", "allowed.test")
        client = inside.connect()
        client.sendall(request("http://allowed.test/error", "allowed.test"))
        assert response(client) == (403, "" if user else forwarder.heads[1].decode())
        assert read_all(client) == b""
        assert (base64.b64encode(b"user:password") in forwarder.heads[1]) == bool(user)


def test_its_short_name_is_tried_with_the_search_domains(net):
    upstream = Upstream(net)
    net.dns.zone["proxy"] = None
    inside = net.inside(*ALLOW, env={"https_proxy": f"proxy:{PORT}"})
    assert inside.fetches("connect", "allowed.test")
    assert (len(upstream.targets), net.dns.asked()) == (1, {"proxy.suffix.test"})


def test_long_password_reaches_it_whole(net):
    upstream, user = Upstream(net), "user:" + "p" * 20_000
    inside = net.inside(*ALLOW, env={"https_proxy": f"http://{user}@{MIRROR}:{PORT}"})
    assert inside.fetches("connect", "allowed.test")
    assert upstream.authorizations == {"Basic " + base64.b64encode(user.encode()).decode()}


@pytest.mark.parametrize("variable, side, host", [
    ("HTTPS_PROXY", "internet", MIRROR), ("https_proxy", "internet", "proxy.test"),
    ("HTTPS_PROXY", "host", "127.0.0.1"), ("HTTPS_PROXY", "host", "localhost")])
def test_allowed_hosts_go_through_it_by_name_and_others_do_not(net, variable, side, host):
    upstream = Upstream(net, side)
    inside = net.inside(*ALLOW, env={variable: f"http://{host}:{PORT}/"})
    assert inside.working_routes("allowed.test") == ROUTES
    assert inside.working_routes("denied.test") == ()
    assert "address_guard" in unenforced(inside.finish())
    assert upstream.targets == [("CONNECT", "allowed.test:80")] * len(ROUTES)
    assert net.dns.asked() <= {"proxy.test"}


def test_servers_greeting_may_come_along_with_its_answer(net, route):
    def greet(client):
        read_head(client)
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n220 ready")

    net.servers.serve(PORT, greet)
    inside = net.inside(*ALLOW, env={"HTTPS_PROXY": URL})
    assert read_all(inside.tunnel(route, "allowed.test", 80)) == b"220 ready"


def test_address_guard_is_enforced_without_one(net):
    assert "address_guard" not in unenforced(net.result(*ALLOW, "true"))


@pytest.mark.parametrize("no_proxy, direct", [
    ("a.allowed.test", True), ("other.test, .allowed.test", True), ("ALLOWED.test", True),
    ("*", True), ("lowed.test", False), ("", False)])
def test_no_proxy_is_honoured(net, no_proxy, direct):
    upstream = Upstream(net)
    inside = net.inside(*allow("a.allowed.test"), env={"HTTPS_PROXY": URL, "NO_PROXY": no_proxy})
    assert inside.fetches("connect", "a.allowed.test")
    assert bool(upstream.targets) != direct


def test_host_that_bypasses_it_is_still_guarded(net):
    net.serve_web("host")
    net.dns.zone["inward.test"] = ["127.0.0.1"]
    inside = net.inside(*allow("inward.test"), env={"HTTPS_PROXY": URL, "NO_PROXY": "inward.test"})
    assert inside.working_routes("inward.test") == ()
    inside.finish()
    assert net.arrivals() == []


def test_loopback_bypasses_it(net):
    upstream = Upstream(net)
    net.serve_web("host")
    inside = net.inside(*allow("localhost:8080"), env={"HTTPS_PROXY": URL})
    assert inside.working_routes("localhost", 8080) == ROUTES
    assert upstream.targets == []


@pytest.mark.parametrize("status", [407, None], ids=["refuses", "is-down"])
def test_its_failure_is_a_502_and_never_a_direct_connection(net, status):
    if status:
        Upstream(net).status = status
    inside = net.inside(*ALLOW, env={"HTTPS_PROXY": URL})
    with pytest.raises(Refused) as refusal:
        inside.tunnel("connect", "allowed.test", 80)
    assert refusal.value.args[0] == 502
    assert inside.working_routes("allowed.test") == ()
    inside.finish()
    assert {each.port for each in net.arrivals()} <= {PORT}


def test_its_password_reaches_it_and_nobody_else(net, mode):
    upstream, password = Upstream(net), token()
    env = {"HTTPS_PROXY": f"http://user:{password}%40@{MIRROR}:{PORT}"}
    encoded = base64.b64encode(f"user:{password}@".encode()).decode()
    script = """curl -sSiv https://allowed.test/tls http://allowed.test/plain http://denied.test/
                env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"""
    result = net.result(*mode, *ALLOW, *sh(script), env=env)
    assert net.paths() == ["/tls", "/plain"]
    assert upstream.authorizations == {f"Basic {encoded}"}
    seen = json.dumps([result, net.plan(*mode, *ALLOW, env=env),
                       [str(each.headers) for each in net.requests()]])
    assert password not in seen and encoded not in seen


def test_unusable_http_proxy_is_ignored_with_a_warning(net):
    password = token()
    result = net.result(*ALLOW, "true", env={"http_proxy": f"socks5://user:{password}@proxy.test"})
    assert result["exit_code"] == 0 and "HTTP_PROXY" in result["warnings"][0]
    assert password not in json.dumps(result)


@pytest.mark.parametrize("url", ["socks5://user:{}@proxy.test:1080", "https://user:{}@proxy.test",
                                 "http://user:{}@proxy.test:port"])
def test_unusable_one_is_refused_without_showing_the_password(net, url):
    password = token()
    env = {"HTTPS_PROXY": url.format(password)}
    error = net.refusal(*ALLOW, env=env)
    assert error["code"] == "upstream_proxy_invalid" and password not in json.dumps(error)
    assert net.run("true", env=env).returncode == 0
