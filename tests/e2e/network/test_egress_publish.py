"""The narrow ways between host and sandbox: a published port, and one unix socket."""

import contextlib
import json
import re
import socket

import pytest

from support.egress import ALLOW, ROUTES, request
from support.harness import PATIENCE, put, read_line, sh
from support.networks import HOST, HOST6, WEB
from support.processes import children
from support.servers import read_all


def serve_inside(inside, address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = inside.call("socket", int(family))
    server.bind((address, port))
    server.listen()
    return server


def relays_both_ways(client, server):
    """Whether each end hears all that the other says, a Host that no rule allows included."""
    question = request("/", "anything.test")
    client.sendall(question)
    client.shutdown(socket.SHUT_WR)
    with server.accept()[0] as accepted:
        accepted.settimeout(PATIENCE)
        heard = read_all(accepted)
        accepted.sendall(b"answer")
    return (heard, read_all(client)) == (question, b"answer")


@pytest.mark.tools
class TestPublish:
    @pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1"])
    @pytest.mark.parametrize("value, host_port", [("3000", 3000), ("4000:3000", 4000)])
    def test_server_inside_is_reachable_on_the_hosts_loopback(self, net, address, value, host_port):
        server = serve_inside(net.inside("--publish", value), address, 3000)
        for _ in range(2):
            assert relays_both_ways(net.connect(("127.0.0.1", host_port)), server)

    def test_nothing_else_is_opened(self, net):
        inside = net.inside(*net.policy(network={"publish": ["3000"]}))
        server, _ = (serve_inside(inside, "0.0.0.0", port) for port in (3000, 3001))
        assert relays_both_ways(net.connect(("127.0.0.1", 3000)), server)
        for side, address in [("host", ("127.0.0.1", 3001)), ("host", (HOST, 3000)),
                              ("internet", (HOST, 3000)), ("internet", (HOST6, 3000))]:
            with pytest.raises(ConnectionRefusedError):
                net.connect(address, side)
        assert inside.working_routes("allowed.test") == inside.working_routes(WEB) == ()

    def test_works_beside_an_allow_list(self, net):
        inside = net.inside(*ALLOW, "--publish", "3000")
        server = serve_inside(inside, "127.0.0.1", 3000)
        assert relays_both_ways(net.connect(("127.0.0.1", 3000)), server)
        assert inside.working_routes("allowed.test") == ROUTES

    def test_clients_that_come_before_the_server_are_closed_and_do_no_harm(self, net):
        inside = net.inside("--publish", "3000")
        for _ in range(50):
            with contextlib.suppress(ConnectionResetError):
                assert read_all(net.connect(("127.0.0.1", 3000))) == b""
        server = serve_inside(inside, "127.0.0.1", 3000)
        assert relays_both_ways(net.connect(("127.0.0.1", 3000)), server)
        assert inside.finish()["denials"] == []

    def test_port_is_taken_for_the_run_and_no_longer(self, net):
        inside = net.inside("--publish", "3000")
        server = serve_inside(inside, "127.0.0.1", 3000)
        assert relays_both_ways(net.connect(("127.0.0.1", 3000)), server)
        error = net.refusal("--publish", "3000")
        assert error["code"] == "publish_failed" and "3000" in error["message"]
        inside.finish()
        with pytest.raises(ConnectionRefusedError):
            net.connect(("127.0.0.1", 3000))
        assert net.run("--publish", "3000", "true").returncode == 0


@pytest.mark.tools
class TestFreePort:
    def test_it_is_told_as_an_event_and_in_the_result(self, net):
        path = net.outside / "events"
        inside = net.inside("--publish", "0:3000", "--publish", "0:3001", "--publish", "4000:3000",
                            "--events", path)
        servers = {port: serve_inside(inside, "127.0.0.1", port) for port in (3000, 3001)}
        told = [{"host_port": event["host_port"], "port": event["port"]}
                for event in map(json.loads, path.read_text().splitlines()[:3])]
        for each in told:
            for address in ("127.0.0.1", "::1"):
                client = net.connect((address, each["host_port"]))
                assert relays_both_ways(client, servers[each["port"]])
        assert inside.finish()["published"] == told
        assert len({each["host_port"] for each in told}) == 3

    def test_it_is_on_stderr_while_the_command_runs(self, net):
        process = net.start("--publish", "0:3000", "cat", stdin=-1)
        said = re.fullmatch(r"pinfold: port 3000 is published at localhost:(\d+)\n",
                            read_line(process.stderr))
        net.connect(("127.0.0.1", int(said[1])))

    @pytest.mark.parametrize("flags", [("--quiet", "--publish=0:3000"), ("--publish=3000",),
                                       ("--json", "--publish=0:3000")])
    def test_otherwise_stderr_stays_empty(self, net, flags):
        assert net.run(*flags, "true").err == ""

    @pytest.mark.parametrize("value", ["0", "0:0", "3000:0", "0:", ":3000"])
    def test_only_the_hosts_port_may_be_zero(self, net, value):
        assert net.refusal("--publish", value)["code"] == "usage"

    def test_more_ports_than_the_soft_limit_has_descriptors(self, net):
        flags = [f"--publish=0:{port}" for port in range(3000, 3100)]
        result = net.result(*flags, *sh("ulimit -n"), via=("prlimit", "--nofile=64:1024"))
        assert (len(result["published"]), result["stdout"]) == (100, "64\n")


class TestSocket:
    @staticmethod
    def listen(box, name):
        listener = box.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(box.outside / name))
        listener.listen()
        return box.outside / name

    def test_named_socket_is_reachable_and_its_neighbour_is_not(self, any_box, landlock):
        box = any_box
        named, neighbour = self.listen(box, "named"), self.listen(box, "neighbour")
        for flags in (("--socket", named), box.policy(network={"sockets": [named]})):
            assert box.attempt("connect-unix", named, flags=flags, via=landlock) == "ok"
            assert box.attempt("connect-unix", neighbour, flags=flags, via=landlock) == "ENOENT"

    def test_works_under_read_host(self, any_box):
        path = self.listen(any_box, "named")
        flags = ("--read-host", "--socket", path)
        assert any_box.attempt("connect-unix", path, flags=flags) == "ok"

    @pytest.mark.tools
    def test_needs_no_broker(self, net):
        inside = net.inside("--socket", self.listen(net, "named"))
        assert len(children(inside.process.pid)) == 1

    def test_command_cannot_change_or_remove_it(self, box):
        path = self.listen(box, "named")
        before = path.stat()
        box.run("--socket", path, *sh('chmod 777 "$1"; rm -f "$1"', path))
        assert path.stat() == before

    def test_agents_variable_is_passed_only_with_its_socket(self, box):
        agent, other = self.listen(box, "agent"), self.listen(box, "other")
        for path, expected in ((agent, f"{agent}\n"), (other, "")):
            done = box.run("--socket", path, "printenv", "SSH_AUTH_SOCK",
                           env={"SSH_AUTH_SOCK": agent})
            assert done.out == expected

    def test_anything_but_a_socket_is_refused(self, box):
        assert box.refusal("--socket", box.outside / "absent")["code"] == "path_not_found"
        for path in (box.outside, put(box.outside / "file")):
            assert "socket" in box.refusal("--socket", path)["message"]
