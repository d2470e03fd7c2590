"""Names: the stub inside, the broker's resolver, and the guard on the addresses that it finds.

Each inward address here leads to a listener of the test. Private, link-local and multicast ranges
are left to the unit tests, which dial nothing.
"""

import ipaddress
import itertools
import socket
import struct
import subprocess

import pytest

from support.egress import ALLOW, ROUTES, allow, denied, request, response
from support.harness import put, token
from support.networks import HOST, HOST6, MIRROR, NAME_SERVER, WEB, WEB6, WRAPPED_LOOPBACK
from support.processes import wait_until
from support.servers import AAAA, NXDOMAIN, TXT, A, read_exactly, wire_name

pytestmark = pytest.mark.tools

STUB = ("127.0.0.1", 53)


def stub_client(inside, server=STUB):
    client = inside.call("socket", int(socket.AF_INET), int(socket.SOCK_DGRAM))
    client.connect(server)
    return client


def query(name, kind):
    return (struct.pack("!6H", 0xBEEF, 0x100, 1, 0, 0, 0) + wire_name(name)
            + struct.pack("!HH", kind, 1))


def ask(client, name, kind):
    """The response code, and the number of answers."""
    client.send(query(name, kind))
    while (header := struct.unpack_from("!4H", client.recv(512)))[0] != 0xBEEF:
        pass
    return header[1] & 0xF, header[3]


def reached(net):
    return {each.address for each in net.arrivals()}


class TestStub:
    def test_gives_each_allowed_name_an_address_of_its_own(self, net, mode):
        inside = net.inside(*mode, *allow("*.allowed.test"))
        one, other, again = (inside.call("gethostbyname", f"{name}.allowed.test")
                             for name in ("one", "other", "ONE"))
        assert one == again != other
        for address in (one, other):
            assert ipaddress.ip_address(address) in ipaddress.ip_network("198.18.0.0/15")
        assert inside.fetches("transparent", "one.allowed.test")

    def test_forwards_nothing(self, net):
        inside = net.inside(*ALLOW, *allow("*.wild.test"))
        client = stub_client(inside)
        assert ask(client, "allowed.test", A) == ask(client, f"{token()}.wild.test", A) == (0, 1)
        assert ask(client, "allowed.test", AAAA) == ask(client, "allowed.test", TXT) == (0, 0)
        for name, kind in itertools.product(["denied.test", "data.allowed.test"], [A, AAAA, TXT]):
            assert ask(client, name, kind) == (NXDOMAIN, 0)
        inside.finish()
        assert net.dns.log == []

    def test_answers_by_tcp_too(self, net):
        inside = net.inside(*ALLOW)
        client = inside.connect(STUB)
        queries = b"".join(struct.pack("!H", len(each)) + each
                           for each in (query("denied.test", A), query("allowed.test", A)))
        for byte in queries:
            client.send(bytes([byte]))
        refusal, answer = (read_exactly(client, int.from_bytes(read_exactly(client, 2), "big"))
                           for _ in range(2))
        assert (refusal[3] & 0xF, answer[3] & 0xF) == (NXDOMAIN, 0)
        web = inside.connect((socket.inet_ntoa(answer[-4:]), 80))
        web.sendall(request("/", "allowed.test"))
        assert response(web) == (200, "allowed.test /")
        web.close()
        client.close()
        assert list(denied(inside.finish())) == ["denied.test"]

    def test_hosts_name_server_is_out_of_reach(self, net):
        inside = net.inside(*ALLOW)
        with pytest.raises(OSError):
            ask(stub_client(inside, (NAME_SERVER, 53)), "denied.test", A)
        assert net.dns.log == []

    def test_outlives_malformed_queries(self, net):
        client = stub_client(net.inside(*ALLOW))
        header = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0)
        for bad in (b"", b"\0", header, header + b"\x3fshort", header + b"\xc0\x0c\0\1\0\1",
                    header + b"\1a" * 2000, b"\xff" * 512):
            client.send(bad)
        assert ask(client, "allowed.test", A) == (0, 1)


class TestResolver:
    def test_denied_target_is_never_looked_up(self, net):
        inside = net.inside(*ALLOW)
        assert inside.working_routes("denied.test") == ()
        assert inside.working_routes("allowed.test", 8080) == ()
        inside.finish()
        assert net.dns.log == []

    def test_hosts_file_comes_first(self, net):
        inside = net.inside(*allow("listed.test"))
        assert inside.working_routes("listed.test") == ROUTES
        inside.finish()
        assert (reached(net), net.dns.log) == ({MIRROR}, [])

    @pytest.mark.parametrize("entry, address", [([WEB6], WEB6), ("cdn.test", MIRROR),
                                                (["3ffe:1::1", MIRROR], MIRROR)],
                             ids=["ipv6-only", "alias", "first-has-no-route"])
    def test_dials_what_dns_answers(self, net, entry, address):
        net.dns.zone.update({"allowed.test": entry, "cdn.test": [MIRROR]})
        inside = net.inside(*ALLOW)
        assert inside.working_routes("allowed.test") == ROUTES
        inside.finish()
        assert reached(net) == {address}

    def test_unknown_name_fails_without_trying_search_domains(self, net):
        net.dns.zone["short"] = None
        inside = net.inside(*allow("short"))
        assert inside.working_routes("short") == ()
        assert denied(inside.finish()) == {}
        assert (net.arrivals(), net.dns.asked()) == ([], {"short"})

    @pytest.mark.parametrize("how", ["cat new >etc/{}", "mv new etc/{}"], ids=["edit", "rename"])
    def test_follows_the_hosts_files_during_a_run(self, net, how):
        def change(name, text):
            put(net.outside / "new", text)
            subprocess.run(how.format(name), shell=True, cwd=net.outside, check=True)

        def arrives_at(address):
            return inside.fetches("plain", "allowed.test") and net.arrivals()[-1].address == address

        put(net.outside / "etc/resolv.conf", f"nameserver {MIRROR}\n")
        put(net.outside / "etc/hosts", f"{MIRROR} allowed.test\n")
        own_etc = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
                   'mount --bind "$0" /etc && exec "$@"', net.outside / "etc"]
        inside = net.inside(*ALLOW, via=own_etc)
        assert arrives_at(MIRROR)
        change("resolv.conf", f"nameserver {NAME_SERVER}\n")
        change("hosts", "")
        wait_until(lambda: arrives_at(WEB))
        inside.finish()

    def test_truncated_answer_is_asked_for_again_by_tcp(self, net):
        net.dns.truncates = True
        net.servers.serve(53, net.dns.serve_stream)
        assert net.inside(*ALLOW).fetches("plain", "allowed.test")

    def test_slow_answer_stalls_no_other_connection(self, net):
        net.dns.held.add("slow.test")
        inside = net.inside(*ALLOW, *allow("slow.test"))
        waiting = inside.connect()
        waiting.sendall(request("http://slow.test/slow", "slow.test"))
        wait_until(lambda: "slow.test" in net.dns.asked())
        assert inside.working_routes("allowed.test") == ROUTES
        net.dns.release()
        assert response(waiting) == (200, "slow.test /slow")


class TestAddressGuard:
    @pytest.fixture(autouse=True)
    def host_serves_too(self, net):
        net.serve_web("host")

    @pytest.mark.parametrize("address", [
        "127.0.0.1", "127.8.9.10", "::1", HOST, HOST6, "::ffff:127.0.0.1", f"::ffff:{HOST}",
        *WRAPPED_LOOPBACK])
    def test_name_that_resolves_inward_is_refused_until_the_hint_is_taken(self, net, address):
        net.dns.zone["inward.test"] = [address]
        inside = net.inside(*allow("inward.test"))
        assert inside.working_routes("inward.test") == ()
        hint = denied(inside.finish())["inward.test:80"]
        assert net.arrivals() == []
        assert hint.startswith("--allow-address ")
        inside = net.inside(*allow("inward.test"), *hint.split())
        assert inside.working_routes("inward.test") == ROUTES

    def test_allowed_range_covers_its_own_addresses_and_admits_no_host(self, net):
        net.dns.zone.update({"near.test": ["127.0.1.9"], "far.test": ["127.0.2.9"]})
        inside = net.inside(*net.policy(network={"allow": ["near.test", "far.test"],
                                                 "addresses": ["127.0.1.0/24"]}))
        assert inside.working_routes("near.test") == ROUTES
        assert inside.working_routes("far.test") == inside.working_routes("127.0.1.9") == ()
        assert denied(inside.finish())["far.test:80"] == "--allow-address 127.0.2.9/32"
        assert reached(net) == {"127.0.1.9"}

    @pytest.mark.parametrize("entry", [["127.0.0.1", WEB], [WEB, "127.0.0.1"], ["::1", WEB]],
                             ids=" ".join)
    def test_each_address_of_a_name_is_checked(self, net, entry):
        net.dns.zone["allowed.test"] = entry
        inside = net.inside(*ALLOW)
        assert inside.working_routes("allowed.test") == ROUTES
        inside.finish()
        assert reached(net) == {WEB}

    def test_alias_of_an_inward_name_is_refused(self, net):
        net.dns.zone.update({"allowed.test": "inward.test", "inward.test": ["127.0.0.1"]})
        inside = net.inside(*ALLOW)
        assert inside.working_routes("allowed.test") == ()
        inside.finish()
        assert net.arrivals() == []

    def test_address_that_was_checked_is_the_one_dialled(self, net, route):
        net.dns.zone["allowed.test"] = itertools.chain([[WEB]], itertools.repeat(["127.0.0.1"]))
        inside = net.inside(*ALLOW)
        assert inside.fetches(route, "allowed.test")
        inside.finish()
        assert reached(net) == {WEB}
        assert net.dns.log.count(("allowed.test", A)) == 1

    @pytest.mark.parametrize("address, rule", [(HOST, HOST), ("127.0.0.1", "127.0.0.1"),
                                               ("::1", "[::1]")])
    def test_literal_rule_admits_that_inward_address_but_no_name_for_it(self, net, address, rule):
        net.dns.zone["inward.test"] = [address]
        inside = net.inside(*allow(f"{rule}:8080", "inward.test"))
        assert inside.working_routes(address, 8080) == ROUTES
        assert inside.working_routes(address, 80) == inside.working_routes("inward.test") == ()
        inside.finish()
        assert set(net.arrivals()) == {(address, 8080)}

    def test_localhost_rule_reaches_that_port_of_the_host(self, net, mode):
        inside = net.inside(*mode, *allow("localhost:8080"))
        assert inside.working_routes("localhost", 8080) == ROUTES
        assert inside.fetches("transparent", "127.0.0.1", 8080)
        assert inside.working_routes("localhost", 80) == ()
        inside.finish()
        assert set(net.arrivals()) <= {("127.0.0.1", 8080), ("::1", 8080)}

    @pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1", HOST])
    def test_host_is_closed_without_such_a_rule(self, net, host):
        inside = net.inside(*ALLOW)
        assert inside.working_routes(host) == ()
        inside.finish()
        assert net.arrivals() == []
