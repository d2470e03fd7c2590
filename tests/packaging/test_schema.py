"""The JSON Schema and pinfold agree on which policies are well formed."""

import json

import jsonschema
import pytest

from installing import BUILD, PINFOLD, attempt

HASH = "aB" * 32

ACCEPTED = [
    {},
    {"$schema": "policy.schema.json", "workspace": ".", "cwd": ".", "scratch": False},
    {"scratch": True, "baseline": False, "children": False, "read_host": False},
    {"read": ["/usr", {"base64": "L3Vzcg=="}], "read_optional": ["absent"], "deny": ["**/.env"]},
    {"env": {"A": "", "B": "x=y", "C": {"base64": "/w=="}}, "pass_env": ["HOME"]},
    {"verify": {"tool.py": HASH}}, {"verify": [f"a=b={HASH}"]},
    {"user": 1000}, {"user": "1000:1000"},
    {"network": False}, {"network": {"unrestricted": True}},
    {"network": {"allow": ["*.example.com:8443"], "addresses": ["10.0.0.0/8"]}},
    {"network": {"publish": [8080, "81", "8000:80"]}},
    *({"limits": {"timeout": time}} for time in (30, 0.5, "500ms", "1.5 MIN", ".5h", "2S", "7")),
    *({"limits": {"timeout": time}} for time in ("1h30m", "1m 30s", "5d", "1d2h3min4.5s6ms")),
    *({"limits": {"output": size}} for size in ("512Mi", "2GB", "2g")),
    {"forward_signals": ["HUP", "SIGUSR1", "term", 2, "3", "RTMIN+1"]},
    *({"limits": {"grace": time}} for time in (0, "0s")),
    *({"limits": {"output": size}} for size in (1, "64K", "1.5GiB", "2 mb", "10b", "10")),
    {"limits": {"pids": 64, "cpus": 0.5}}, {"limits": {"pids": "64", "cpus": "2"}},
]

REFUSED = [
    {"version": 2}, {"version": "1"}, {"$schema": 1},
    {"raed": []}, {"timeout": 1}, {"limits.timeout": 1}, {"keep_fd": [3]},
    {"workspace": ".", "scratch": True}, {"scratch": "yes"}, {"workspace": ""}, {"cwd": ["."]},
    *({"read": paths} for paths in ("/usr", [1], [""], ["a\0b"], ["x" * 4096], [{"base64": "!"}],
                                    [{"base64": "L3Vzcg==", "more": 1}], [{}])),
    *({"env": settings} for settings in (["A=1"], {"A": 1}, {"A=B": "c"}, {"": "c"})),
    *({"verify": hashes} for hashes in (f"a={HASH}", [HASH], [f"={HASH}"], ["a=b"], {"": HASH},
                                        {"a": HASH[1:]}, {"a": "g" * 64})),
    {"pass_env": ["A=1"]}, {"credentials": "A"}, {"user": "1:2:3"}, {"user": True},
    {"network": True}, {"network": []}, {"network": {"hosts": []}}, {"network": {"allow": [80]}},
    *({"network": {"publish": [port]}} for port in (0, 65536, 80.5, "http", "1:2:3")),
    {"limits": False}, {"limits": {"read": []}},
    *({"limits": {"timeout": time}} for time in (0, "0ms", -1, "soon", "5w", "s", True, 10**9)),
    *({"limits": {"timeout": time}} for time in ("", "1h30", "30m1h", "1m1m", "1h ", "0h0m")),
    *({"forward_signals": each} for each in ("HUP", [0], [65], [""], ["HUP,INT"], [1.5])),
    *({"limits": {"output": size}} for size in (0, "0K", 1.5, "1.024", "1P", "K", 2**51)),
    *({"limits": {"pids": count}} for count in (0, 1.5, "1k", 4000001)),
    *({"limits": {"cpus": cores}} for cores in (0, 0.001, "half", 65537)),
]


@pytest.fixture(scope="module")
def schema():
    return json.loads((BUILD / "packaging/policy.schema.json").read_text())


def verdicts(schema, policy, place):
    """The schema's and pinfold's. What this host cannot give is no fault of the policy's form."""
    (place / "policy.json").write_text(json.dumps(policy))
    done = attempt(PINFOLD, "plan", "--json", "--policy", "policy.json", cwd=place)
    code = (json.loads(done.stdout).get("error") or {}).get("code")
    return (jsonschema.Draft7Validator(schema).is_valid(policy),
            code not in ("policy_invalid", "network_egress_unbounded"))


def name_of(keys):
    return json.dumps(keys)[:70]


def test_schema_is_itself_valid(schema):
    jsonschema.Draft7Validator.check_schema(schema)


@pytest.mark.parametrize("keys", ACCEPTED, ids=name_of)
def test_both_accept(schema, place, keys):
    assert verdicts(schema, {"version": 1, **keys}, place) == (True, True)


@pytest.mark.parametrize("keys", REFUSED, ids=name_of)
def test_both_refuse(schema, place, keys):
    assert verdicts(schema, {"version": 1, **keys}, place) == (False, False)


@pytest.mark.parametrize("document", [{}, [], None])
def test_both_want_an_object_with_a_version(schema, place, document):
    assert verdicts(schema, document, place) == (False, False)


def test_both_give_every_key_the_same_json_types(schema, place):
    def policies(properties):
        for name, rule in properties.items():
            inner = policies(rule["properties"]) if "properties" in rule else ()
            for value in (False, None, [], [None], {}, {"x": None}, *rule.get("enum", ()), *inner):
                yield {name: value}

    for keys in policies(schema["properties"]):
        by_schema, by_pinfold = verdicts(schema, {"version": 1, **keys}, place)
        assert by_schema == by_pinfold, keys
