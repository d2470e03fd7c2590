"""What an allow-list admits, by every route, and which rules are refused."""

import contextlib
import socket

import pytest

from support.egress import ALLOW, PROXY, ROUTES, allow, denied
from support.harness import PATIENCE, sh, token
from support.networks import WEB, WEB6
from support.processes import children

pytestmark = pytest.mark.tools

# The flags; the targets that they admit; targets that they do not. A server waits at each.
MATCHES = {
    "name": ("--allow-host allowed.test", "allowed.test:80",
             f"denied.test:80 allowed.test:8080 sub.allowed.test:80 notallowed.test:80 "
             f"allowed.test.denied.test:80 {WEB}:80"),
    "port": ("--allow-host allowed.test:8080", "allowed.test:8080",
             "allowed.test:80 allowed.test:443"),
    "port-of-another-rule": ("--allow-host allowed.test --allow-host other.test:8080",
                             "allowed.test:80 other.test:8080", "allowed.test:8080 other.test:80"),
    "wildcard": ("--allow-host *.allowed.test", "a.allowed.test:80 a.b.allowed.test:80",
                 "allowed.test:80 notallowed.test:80 a.allowed.test:8080"),
    "wildcard-port": ("--allow-host *.allowed.test:8080", "a.allowed.test:8080",
                      "a.allowed.test:80"),
    "spelling-of-rule": ("--allow-host ALLOWED.Test.", "allowed.test:80", "denied.test:80"),
    "spelling-of-target": ("--allow-host allowed.test", "ALLOWED.Test:80 allowed.test.:80",
                           "DENIED.test.:80"),
    "ipv4": (f"--allow-host {WEB}", f"{WEB}:80", f"{WEB}:8080 192.88.99.11:80 allowed.test:80"),
    "ipv6": (f"--allow-host [{WEB6}]:8080", f"{WEB6}:8080 3FFE:0::10:8080",
             f"{WEB6}:80 {WEB}:8080"),
    "deny-name": ("--deny-host Bad.allowed.test. --allow-host *.allowed.test "
                  "--allow-host bad.allowed.test:8080", "good.allowed.test:80",
                  "bad.allowed.test:80 BAD.allowed.test.:80 bad.allowed.test:8080"),
    "deny-port": ("--allow-host allowed.test --allow-host allowed.test:8080 "
                  "--deny-host allowed.test:80", "allowed.test:8080", "allowed.test:80"),
    "deny-wildcard": ("--allow-host allowed.test --allow-host a.allowed.test "
                      "--deny-host *.allowed.test", "allowed.test:80", "a.allowed.test:80"),
    "deny-address": (f"--allow-host allowed.test --allow-host {WEB} --allow-host listed.test "
                     f"--deny-host {WEB}", "listed.test:80", f"allowed.test:80 {WEB}:80"),
}


def targets(text):
    return [(host, int(port)) for host, _, port in (word.rpartition(":") for word in text.split())]


@pytest.mark.parametrize("flags, admitted, others", MATCHES.values(), ids=MATCHES)
def test_rules_admit_their_targets_and_no_others(net, flags, admitted, others):
    inside = net.inside(*flags.split())
    for target in targets(admitted):
        assert inside.working_routes(*target) == ROUTES, target
    for target in targets(others):
        assert inside.working_routes(*target) == (), target
    inside.finish()
    assert sorted(each.port for each in net.arrivals()) == sorted(
        port for _, port in targets(admitted) for _ in ROUTES)


def test_policy_file_and_flags_add_up(net):
    policy = net.policy(network={"allow": ["*.allowed.test"], "deny": ["bad.allowed.test"]})
    inside = net.inside(*policy, *allow("other.test"))
    assert inside.working_routes("good.allowed.test") == ROUTES
    assert inside.working_routes("other.test") == ROUTES
    assert inside.working_routes("bad.allowed.test") == ()


@pytest.mark.parametrize("network", [{"allow": []}, {"deny": ["denied.test"]},
                                     {"addresses": ["203.0.113.0/24"]}], ids=str)
def test_empty_allow_list_allows_nothing(net, network):
    curl = ("curl", "-sf", "http://allowed.test/", f"http://{WEB}/")
    assert net.result(*net.policy(network=network), *curl)["status"] == "nonzero"
    assert (net.arrivals(), net.dns.log) == ([], [])


def test_run_without_an_allow_list_has_no_broker_and_no_proxy(net):
    inside = net.inside()
    assert len(children(inside.process.pid)) == 1
    with pytest.raises(ConnectionRefusedError):
        inside.connect(PROXY)
    assert "proxy" not in net.output("env").lower()


def test_credential_goes_to_the_allowed_host_alone(net):
    secret = token()
    script = 'for h in allowed denied; do curl -s -H "Authorization: $KEY" https://$h.test/; done'
    result = net.result(*ALLOW, "--credential", "KEY", *sh(script), env={"KEY": secret})
    assert [(r.host, r.headers["Authorization"]) for r in net.requests()] == [
        ("allowed.test", secret)]
    assert list(denied(result)) == ["denied.test:443"]


@pytest.mark.parametrize("host", ["allowed.test\0.denied.test", "denied.test\0.allowed.test",
                                  "denied.test#.allowed.test", "denied.test/.allowed.test",
                                  "denied.test .allowed.test", "allowed.test..", ".allowed.test"],
                         ids=ascii)
def test_name_that_could_be_read_two_ways_goes_nowhere(net, host):
    inside = net.inside(*allow("allowed.test", "*.allowed.test"))
    assert not any(inside.fetches(route, host) for route in ("plain", "connect", "socks"))
    inside.finish()
    assert (net.arrivals(), net.dns.log) == ([], [])


def test_datagrams_do_not_leave(net):
    inside = net.inside(*allow("allowed.test", WEB))
    sender = inside.call("socket", int(socket.AF_INET), int(socket.SOCK_DGRAM))
    with net.networks.new_socket("internet", kind=socket.SOCK_DGRAM) as listener:
        listener.settimeout(PATIENCE)
        listener.bind(("", 443))
        for address in (WEB, inside.call("gethostbyname", "allowed.test")):
            with contextlib.suppress(OSError):
                sender.sendto(b"inside", (address, 443))
        inside.finish()
        with net.networks.new_socket("host", kind=socket.SOCK_DGRAM) as control:
            control.sendto(b"outside", (WEB, 443))
        assert listener.recv(16) == b"outside"


def refusals(box, flag, key, value):
    """The errors for a value given as a flag, and in a file."""
    return box.refusal(flag, value), box.refusal(*box.policy(network={key: [value]}))


@pytest.mark.parametrize("rule, spelling", [
    ("https://allowed.test/path?query", "allowed.test"),
    ("http://allowed.test:8080/", "allowed.test:8080"),
    ("bücher.test", "xn--"),
    (WEB6, f"[{WEB6}]"),
])
def test_misspelt_rule_is_refused_with_the_spelling_to_use(net, rule, spelling):
    errors = refusals(net, "--allow-host", "allow", rule)
    assert [error["code"] for error in errors] == ["usage", "policy_invalid"]
    for error in errors:
        words = f"{error['message']} {error['hint']}".split()
        assert spelling in [word.strip("'\"`.,;") for word in words], error
    assert net.run(*allow(spelling), "true").returncode == 0


@pytest.mark.parametrize("flag, key, value", [
    *(("--allow-host", "allow", rule) for rule in (
        "", "allowed.test:0", "allowed.test:65536", "allowed.test:", "allowed.test:https",
        "a..test", "a b.test", "a*.allowed.test", "a.*.test", "user@allowed.test",
        "x" * 64 + ".test", "203.0.113", "0xcb.0.113.10", "3405803786", f"[{WEB6}")),
    ("--deny-host", "deny", "https://denied.test/"),
    ("--allow-address", "addresses", "203.0.113.0/33"),
    ("--allow-address", "addresses", "allowed.test"),
    ("--publish", "publish", "0"),
    ("--publish", "publish", "8000:65536"),
    ("--publish", "publish", "0.0.0.0:8000:8000"),
])
def test_malformed_value_is_refused(net, flag, key, value):
    errors = refusals(net, flag, key, value)
    assert [error["code"] for error in errors] == ["usage", "policy_invalid"]


@pytest.mark.parametrize("rule", ["*", "*:443", "*.com", "*.COM.", "*.co.uk"])
def test_rule_without_bounds_is_refused(net, rule):
    errors = refusals(net, "--allow-host", "allow", rule)
    assert {error["code"] for error in errors} == {"network_egress_unbounded"}


@pytest.mark.parametrize("flags", ["--allow-host allowed.test", "--deny-host denied.test",
                                   "--publish 8000"])
def test_rules_that_an_unrestricted_network_would_ignore_are_refused(net, flags):
    assert net.refusal("--unrestricted-network", *flags.split())["code"] == "policy_invalid"
