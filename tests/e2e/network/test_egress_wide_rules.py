"""Every port of a host, and every public host. Each inward address leads to the test itself."""

import concurrent.futures
import os
import socket

import pytest

from support.egress import PORT, ROUTES, allow, denied
from support.harness import python, token
from support.networks import HOST, MIRROR, WEB, WEB6
from support.servers import echo, read_exactly

pytestmark = pytest.mark.tools

PUBLIC = ("--allow-public",)


@pytest.mark.parametrize("rule, host", [("allowed.test:*", "allowed.test"), (f"{WEB}:*", WEB),
                                        ("*.allowed.test:*", "a.allowed.test")])
def test_star_opens_every_port_of_that_host_alone(net, rule, host):
    net.servers.serve(81, net.web.plain)
    inside = net.inside(*allow(rule), "--deny-host", f"{host}:81")
    assert inside.working_routes(host) == inside.working_routes(host, 8080) == ROUTES
    assert inside.working_routes(host, 81) == inside.working_routes("denied.test") == ()
    with pytest.raises(ConnectionRefusedError):
        inside.connect((MIRROR, 8080))
    assert denied(inside.finish())[f"{MIRROR}:8080"] == f"--allow-host {MIRROR}:8080"
    assert set(net.arrivals()) == {(WEB, 80), (WEB, 8080)}


def test_localhost_with_a_star_reaches_the_hosts_servers_and_leaves_other_ports_free(net):
    net.serve_web("host")
    inside = net.inside(*allow("localhost:*"))
    assert inside.working_routes("localhost", 8080) == ROUTES
    server = inside.call("create_server", ("127.0.0.1", PORT))
    inside.connect(("localhost", PORT)).sendall(b"inside")
    with server.accept()[0] as connection:
        assert connection.recv(6) == b"inside"


@pytest.mark.parametrize("address, is_taken", [
    ("127.0.0.1", True), ("::1", True), ("::ffff:127.0.0.1", True), ("0.0.0.0", True),
    ("127.0.0.53", False), (HOST, False)])
def test_localhost_with_a_star_takes_no_port_that_the_host_has_elsewhere(net, address, is_taken):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with net.networks.new_socket("host", family) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, PORT))
        server.listen()
        listens = python(f"import socket; socket.create_server(('127.0.0.1', {PORT}))")
        assert (net.run(*allow("localhost:*"), *listens).returncode != 0) == is_taken


def test_public_hosts_are_reached_by_name_and_by_address(net):
    inside = net.inside(*net.policy(network={"public": True, "deny": ["denied.test"]}))
    assert inside.working_routes("any.test") == inside.working_routes(MIRROR, 8080) == ROUTES
    assert inside.fetches("connect", WEB6, 8080)
    assert inside.working_routes("denied.test") == ()
    assert net.plan(*PUBLIC)["network_rules"]["public"] is True


def test_public_leaves_out_the_host_until_the_hint_is_taken(net):
    net.serve_web("host")
    net.dns.zone["inward.test"] = ["127.0.0.1"]
    inside = net.inside(*PUBLIC)
    for host in ("inward.test", "localhost", "127.0.0.1", HOST):
        assert inside.working_routes(host) == ()
    hints = denied(inside.finish())
    assert net.arrivals() == []
    inside = net.inside(*PUBLIC, *hints["inward.test:80"].split(), *hints[f"{HOST}:80"].split())
    assert inside.working_routes("inward.test") == inside.working_routes(HOST) == ROUTES


def test_public_is_refused_with_a_credential_or_the_hosts_network(net):
    error = net.refusal(*PUBLIC, "--credential", "KEY", env={"KEY": token()})
    assert error["code"] == "network_egress_unbounded" and "--allow-public" in error["hint"]
    assert net.refusal(*PUBLIC, "--unrestricted-network")["code"] == "policy_invalid"


def test_many_connections_to_one_port_carry_their_own_data(net):
    def exchange(client):
        data = b"\0" + os.urandom(50_000)
        client.sendall(data)
        return read_exactly(client, len(data)) == data

    net.servers.serve(PORT, echo)
    inside = net.inside(*PUBLIC)
    clients = [inside.connect(("any.test", PORT)) for _ in range(30)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(exchange, clients))


def test_server_inside_on_all_addresses_is_named_as_the_obstacle(net):
    inside = net.inside(*PUBLIC)
    server = inside.call("create_server", ("0.0.0.0", 8080))
    assert not inside.fetches("transparent", "any.test", 8080)
    server.close()
    assert "listen on 127.0.0.1" in denied(inside.finish())["any.test:8080"]
