"""Policy files: as people save them, as they break them, and together with flags."""

import base64
import codecs
import json
import os

import pytest

from support.harness import FOREVER, put, sh, token

TEXT = '{\n  "version": 1,\n  "env": {"WORD": "naïve 🐑"}\n}\n'
MIB = 1 << 20


def saved(box, content):
    path = box.root / "policy.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return "--policy", path


@pytest.mark.parametrize("keys, flags", [
    ({"workspace": "home"}, "--workspace ~"),
    ({"scratch": True}, "--scratch"),
    ({"cwd": "sub"}, "--cwd sub"),
    ({"read": ["../outside"]}, "--read ../outside"),
    ({"read_optional": ["~/file", "missing"]}, "--read-optional ~/file"),
    ({"write": ["../outside"]}, "--write ../outside"),
    ({"deny": ["sub"]}, "--deny sub"),
    ({"read_host": True}, "--read-host"),
    ({"baseline": False}, "--no-baseline"),
    ({"env": {"NAME": "value"}}, "--env NAME=value"),
    ({"pass_env": ["NAME"]}, "--env NAME"),
    ({"credentials": ["NAME"]}, "--credential NAME"),
    ({"children": False}, "--no-children"),
    ({"ptrace": False}, "--no-ptrace"),
    ({"as_pid_1": True}, "--as-pid-1"),
    ({"network": {"unrestricted": True}}, "--unrestricted-network"),
    ({"limits": {"timeout": "90s"}}, "--timeout 90"),
    ({"limits": {"timeout": 90}}, "--timeout 90000ms"),
    ({"limits": {"grace": "5m"}}, "--grace 300s"),
    ({"limits": {"output": "64K"}}, "--max-output 65536"),
    ({"limits": {"tmp_size": MIB}}, "--tmp-size 1M"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_key_means_what_its_flag_means(box, keys, flags):
    put(box.work / "sub/file")
    put(box.home / "file")
    box.env["NAME"] = token()
    assert box.plan(*box.policy(**keys)) == box.plan(*flags.split()) != box.plan()


def test_policy_is_enforced(box):
    put(box.work / "secret")
    flags = box.policy(deny=["secret"], children=False, limits={"timeout": "100ms"})
    assert box.result(*flags, "sleep", FOREVER)["status"] == "timeout"
    assert box.attempt("read", "secret", flags=[*flags, "--timeout", FOREVER]) == "EACCES"
    assert box.attempt("clone", 0, flags=[*flags, "--timeout", FOREVER]) == "EPERM"


@pytest.mark.parametrize("content", [
    TEXT.encode(),
    codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
    codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
], ids=["utf-8", "bom-crlf", "utf-16-le", "utf-16-be"])
def test_file_works_as_editors_save_it(box, content):
    assert box.run(*saved(box, content), "printenv", "WORD").stdout.decode() == "naïve 🐑\n"


def test_policy_can_come_from_a_pipe(box):
    done = box.run("--policy", "/dev/stdin", "printenv", "WORD", input=TEXT.encode())
    assert done.stdout.decode() == "naïve 🐑\n", done.err


def test_workspace_is_relative_to_the_file_and_the_rest_to_the_workspace(box):
    file = put(box.outside / "data/file", "content")
    inner = put(box.outside / "project/inner/file").parent
    flags = box.policy("outside/policy.json", workspace="project", cwd="inner", read=["../data"])
    assert box.output(*flags, *sh('pwd; cat "$1"', file)) == f"{inner}\ncontent"


def test_path_may_be_given_in_base64(box):
    file = put(box.outside / os.fsdecode(b"\xff"), "content")
    flags = box.policy(read=[{"base64": base64.b64encode(bytes(file)).decode()}])
    assert box.output(*flags, "cat", file) == "content"


def test_flags_add_to_lists_and_win_over_scalars_in_either_order(box):
    first, second = put(box.outside / "first", "1"), put(box.outside / "second", "2")
    policy = box.policy(read=[first], env={"A": "file", "B": "file"}, limits={"output": 1})
    flags = ("--read", second, "--env", "A=flag", "--max-output", "1K")
    script = sh('cat "$@"; echo " $A $B"', first, second)
    assert box.output(*policy, *flags, *script) == "12 flag file\n"
    assert box.output(*flags, *policy, *script) == "12 flag file\n"


def test_second_policy_is_refused_rather_than_dropped(box):
    assert box.refusal(*box.policy(), *box.policy("other.json"))["code"] == "usage"


def test_no_file_is_loaded_implicitly(box):
    before = box.plan()
    for directory in (box.work, box.home, box.home / ".config/pinfold"):
        for name in ("pinfold.json", ".pinfold.json", "policy.json"):
            put(directory / name, json.dumps({"version": 1, "read_host": True}))
    assert box.plan() == before


@pytest.mark.parametrize("line, cause", [
    ('"read": ["a",]', ""),
    ("'read': []", ""),
    ('"scratch": true', "duplicate"),
    ('"raed": []', "raed"),
    ('"limits": {"timeuot": 1}', "timeuot"),
    ('"read": "one"', "read"),
    ('"read": [1]', "read"),
    ('"read": [""]', "read"),
    ('"read": ["a\\u0000b"]', ""),
    ('"read": [{"base64": "!"}]', "base64"),
    ('"read": [{"base64": "YQBi"}]', "read"),
    ('"read_host": "false"', "read_host"),
    ('"env": {"A": 1}', "env"),
    ('"env": {"A=B": "c"}', "env"),
    ('"limits": {"timeout": "soon"}', "timeout"),
    ('"limits": {"output": -1}', "output"),
    ('"limits": []', "limits"),
])
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_broken_file_gets_file_line_and_cause(box, newline, line, cause):
    flags = saved(box, newline.join(["{", '"version": 1,', '"scratch": true,', line, "}"]))
    error = box.refusal(*flags)
    assert error["code"] == "policy_invalid"
    assert f"{flags[1]}:4" in error["message"] and cause in error["message"]


@pytest.mark.parametrize("content", [
    b"", b"[]", b"{}", b'{"version": 2}', b'{"version": "1"}', b'{"version": 1} {}',
    b'{"version": 1', b'{"version": 1, "cwd": "\xff"}', b'{"version": 1}\0{', b"\xff\xfe{",
    pytest.param(b"[" * 100_000, id="deeply-nested"),
], ids=str)
def test_file_that_is_no_version_1_policy_is_refused(box, content):
    error = box.refusal(*saved(box, content))
    assert error["code"] == "policy_invalid" and "policy.json" in error["message"]


@pytest.mark.parametrize("keys, nearest", [
    ({"read_hots": True}, "read_host"), ({"credential": []}, "credentials"),
    ({"limits": {"timeuot": 1}}, "timeout"),
])
def test_unknown_key_gets_the_nearest_known_one(box, keys, nearest):
    error = box.refusal(*box.policy(**keys))
    assert nearest in error["message"] + error["hint"]


@pytest.mark.parametrize("name", ["missing.json", "outside"])
def test_unreadable_file_is_refused_and_named(box, name):
    assert str(box.root / name) in box.refusal("--policy", box.root / name)["message"]


def test_file_may_have_16_mib_and_no_more(box):
    content = b'{"version": 1}'.ljust(16 * MIB)
    assert box.output(*saved(box, content), "echo", "ran") == "ran\n"
    assert box.refusal(*saved(box, content + b" "))["code"] == "policy_too_large"


def test_endless_file_is_refused(box):
    assert box.refusal("--policy", "/dev/zero")["code"] == "policy_too_large"


def test_policy_may_have_50_000_paths_and_no_more(box):
    paths = [f"/missing-{number}" for number in range(50_000)]
    assert box.output(*box.policy(read_optional=paths), "echo", "ran") == "ran\n"
    error = box.refusal(*box.policy(read=paths[:25_000], deny=[*paths[25_000:], "/one-more"]))
    assert error["code"] == "policy_too_large"
