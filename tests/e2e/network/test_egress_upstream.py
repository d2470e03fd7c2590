"""A caller who is behind a proxy: pinfold goes through it, and the command does not see it."""

import base64
import email
import json

import pytest

from support.egress import ALLOW, ROUTES, Refused, allow
from support.harness import sh, token, unenforced
from support.networks import MIRROR, WEB
from support.servers import read_all, read_head, relay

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


@pytest.mark.parametrize("url", ["socks5://user:{}@proxy.test:1080", "https://user:{}@proxy.test",
                                 "http://user:{}@proxy.test:port"])
def test_unusable_one_is_refused_without_showing_the_password(net, url):
    password = token()
    env = {"HTTPS_PROXY": url.format(password)}
    error = net.refusal(*ALLOW, env=env)
    assert error["code"] == "upstream_proxy_invalid" and password not in json.dumps(error)
    assert net.run("true", env=env).returncode == 0
