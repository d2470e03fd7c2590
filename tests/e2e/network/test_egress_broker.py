"""The broker as a process: its confinement, its bounds, and how it ends."""

import os
import resource
import signal
import stat
from pathlib import Path

import pytest

from support.egress import ALLOW, ROUTES, TUNNELS, allow, request, response
from support.harness import PATIENCE, sh, snapshot
from support.processes import Watch, descendants, no_orphan_survives, status_fields, wait_until
from support.servers import echo, read_all, read_exactly

pytestmark = pytest.mark.tools

RAW = allow("allowed.test:7000")


def serving(net, *flags, **options):
    """A sandbox whose broker has finished setting itself up."""
    inside = net.inside(*ALLOW, *flags, **options)
    assert inside.fetches("connect", "allowed.test")
    return inside


def echoes(client):
    client.sendall(b"\0")
    return read_exactly(client, 1) == b"\0"


def test_broker_is_confined(net, pid_mode):
    status = status_fields(Path(f"/proc/{serving(net, *pid_mode).broker()}/status").read_text())
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapInh", "CapAmb")} == {0}


@pytest.mark.unprivileged
def test_broker_cannot_be_inspected_by_its_user(net):
    with pytest.raises(PermissionError):
        Path(f"/proc/{serving(net).broker()}/environ").read_bytes()


@pytest.mark.root
def test_broker_holds_no_file_of_the_caller(net):
    with open(net.outside / "log", "w") as log:
        inside = serving(net, stdin=log)
    for link in Path(f"/proc/{inside.broker()}/fd").iterdir():
        try:
            mode = link.stat().st_mode
        except FileNotFoundError:
            continue
        assert not stat.S_ISDIR(mode) and not link.samefile(log.name), os.readlink(link)


def test_nothing_relays_inside_and_the_host_gets_no_socket(net):
    listing = sh("cat /proc/[0-9]*/comm; cut -d: -f1 -s /proc/net/dev")
    assert net.output(*ALLOW, *listing) == net.output(*listing)

    before = snapshot(net.root)
    serving(net)
    assert snapshot(net.root) == before
    assert net.host("ss", "--no-header", "--listening", "--tcp", "--udp", "--unix").out == ""


def test_dead_broker_leaves_no_network_and_the_result_says_so(net):
    net.servers.serve(7000, echo)
    inside = serving(net, *RAW)
    tunnel = inside.tunnel("transparent", "allowed.test", 7000)
    assert echoes(tunnel)
    with Watch([inside.broker()]) as broker:
        os.kill(inside.broker(), signal.SIGKILL)
        assert not broker.alive(PATIENCE)
    assert read_all(tunnel) == b""
    assert inside.working_routes("allowed.test") == ()
    result = inside.finish(error="egress_broker_died")
    assert (result["status"], result["exit_code"]) == ("ok", 0)
    assert net.paths() == ["/connect"]


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL],
                         ids=["exit", "cancelled", "killed"])
def test_broker_and_its_connections_end_with_the_run(net, ending):
    net.servers.serve(7000, echo)
    with no_orphan_survives():
        inside = serving(net, *RAW)
        assert echoes(inside.tunnel("connect", "allowed.test", 7000))
        with Watch(descendants(inside.process.pid)) as watch:
            if ending:
                inside.process.send_signal(ending)
            else:
                inside.finish()
            inside.process.wait(PATIENCE)
            assert not watch.alive(PATIENCE if ending == signal.SIGKILL else 0)
    net.servers.settle()


def test_client_without_a_request_is_dropped_but_an_idle_tunnel_is_not(net):
    net.servers.serve(7000, echo)
    inside = net.inside(*ALLOW, *RAW)
    tunnels = [inside.tunnel(route, "allowed.test", 7000) for route in TUNNELS]
    idlers = [inside.connect() for _ in range(3)]
    for idler, start in zip(idlers, (b"", b"GET http://allowed.test/ HTTP/1.1\r\nX: ", b"\5\1")):
        idler.sendall(start)
    assert inside.working_routes("allowed.test") == ROUTES
    for idler in idlers:
        assert b" 200 " not in read_all(idler)
    assert all(map(echoes, tunnels))


def test_many_connections_at_once_are_all_served(net):
    inside = net.inside(*ALLOW)
    clients = [inside.tunnel(TUNNELS[n % 3], "allowed.test", 80) for n in range(200)]
    for number, client in enumerate(clients):
        client.sendall(request(f"/{number}", "allowed.test"))
    for number, client in enumerate(clients):
        assert response(client) == (200, f"allowed.test /{number}")


def test_more_clients_than_descriptors_do_no_lasting_harm(net):
    net.servers.serve(7000, echo)
    inside = serving(net, *RAW,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    tunnel = inside.tunnel("connect", "allowed.test", 7000)
    assert echoes(tunnel)
    idle_clients = [inside.connect() for _ in range(200)]
    assert echoes(tunnel)
    for client in idle_clients:
        client.close()
    wait_until(lambda: inside.working_routes("allowed.test") == ROUTES)


def test_a_timeout_during_set_up_is_not_blamed_on_the_broker(box):
    for timeout in ("1ms", "2ms", "3ms", "4ms") * 5:
        result = box.result("--allow-host", "allowed.invalid", "--timeout", timeout, "sleep", "9")
        assert (result["status"], result["error"]) == ("timeout", None)
