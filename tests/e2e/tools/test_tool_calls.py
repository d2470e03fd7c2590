"""pinfold tool: one call of an untrusted tool."""

import hashlib
import json
import re
import socket

import pytest

from support.harness import PYTHON, explained_codes, put, token


def call(box, script=None, parameters=b"{}", env=None, **keys):
    """The result of a call; the tool is a shell script unless `command` is given."""
    keys = {"version": 1, "command": ["sh", "-c", script], "staging_root": box.outside, **keys}
    path = put(box.root / "call.json", json.dumps(keys, default=str))
    done = box.pinfold("tool", "--call", path, input=parameters, env=env)
    assert done.stdout.isascii() and done.out.count("\n") == 1
    result = json.loads(done.out)
    assert result["exit_code"] == done.returncode
    assert not result["error"] or result["error"]["code"] in explained_codes()
    return result


def outcome(result):
    return result["status"], result["error"] and result["error"]["code"]


def test_parameters_come_on_stdin_and_printing_spoils_nothing(box):
    result = call(box, "echo '{'; echo noise >&2; cat >&3; head -c 3000000 /dev/zero", b'{"a":[1]}')
    assert (outcome(result), result["answer"]) == (("ok", None), {"a": [1]})
    assert result["stderr"] == "noise\n"


@pytest.mark.parametrize("text", [
    "null", " 12345678901234567890123456789\n", '"a \\" \\\\ \\u0000"', '["\\\\", " é😀\x7f\x9b"]',
    '{\n\t"a" : [ 0.1, true ]\r\n}', "[" * 200 + "]" * 200, '"' + "[" * 300 + '"',
], ids=range(7))
def test_answer_is_passed_on_exactly(box, text):
    result = call(box, "cat >&3", text.encode())
    assert (outcome(result), result["answer"]) == (("ok", None), json.loads(text))


@pytest.mark.parametrize("text", [
    b" ", b"{", b"1 2", b"{}{}", b"NaN", b'"\xff"', b"1\0", b"true\0, \"status\": 1", b'"\x1b"',
    b"[" * 201 + b"]" * 201,
], ids=range(10))
def test_broken_answer_has_a_code(box, text):
    result = call(box, "cat >&3", text)
    assert (outcome(result), result["answer"]) == (("error", "answer_invalid"), None)


def test_no_answer_has_a_code_and_hides_no_other_outcome(box):
    assert outcome(call(box, "echo 1")) == ("error", "answer_missing")
    assert outcome(call(box, "exit 3")) == ("nonzero", "answer_missing")
    assert call(box, "echo 1 >&3; exit 3")["answer"] == 1
    late = call(box, "echo 1 >&3; sleep 60", timeout="200ms")
    assert (outcome(late), late["answer"]) == (("timeout", None), None)


def test_answer_may_be_one_mebibyte_and_no_more(box):
    fits = b'"' + b"a" * ((1 << 20) - 2) + b'"'
    assert len(call(box, "cat >&3", fits)["answer"]) == (1 << 20) - 2
    assert outcome(call(box, "cat >&3", fits + b" ")) == ("error", "answer_too_large")
    assert outcome(call(box, "yes >&3", timeout="1h")) == ("error", "answer_too_large")


def test_tool_sees_its_sources_read_only_and_a_scratch_workspace(box):
    put(box.outside / "source", "1"), put(box.outside / "neighbour"), put(box.work / "callers")
    script = f"ls {box.outside} {box.work}; touch own && ls; cat {box.outside}/source >&3; " \
             f"echo 2 > {box.outside}/source"
    result = call(box, script, sources=["source"])
    assert (result["stdout"].split()[1:], result["answer"]) == (["source", "own"], 1)
    assert (box.outside / "source").read_text() == "1"


def test_sources_stay_read_only_inside_a_write_grant(box):
    source = put(box.outside / "source", "1")
    call(box, f"cd {box.outside}; echo 2 > source; touch made", sources=["source"],
         side_effects=True, profile={"write": [box.outside]})
    assert source.read_text() == "1" and (box.outside / "made").exists()


def test_thousands_of_sources(box):
    sources = [put(box.outside / f"{n % 30}/{n}") for n in range(3000)]
    assert call(box, f"find {box.outside} -type f | wc -l >&3", sources=sources)["answer"] == 3000


def test_source_outside_the_staging_root_is_refused(box):
    canary = put(box.home / "canary")
    (box.outside / "link").symlink_to(canary)
    (box.outside / "dangling").symlink_to(box.home / "missing")
    for source in ("link", "dangling", "../home/canary", canary, ".."):
        assert outcome(call(box, "", sources=[source])) == ("refused", "grant_escapes_staging")


def test_staging_root_may_not_be_the_root(box):
    (box.outside / "link").symlink_to("/")
    for root in ("/", "/usr/..", box.outside / "link"):
        assert outcome(call(box, "", staging_root=root)) == ("refused", "root_grant_refused")


def test_definition_must_have_its_hash(box):
    path = put(box.outside / "tool.json", "[7]")
    right = {"path": "tool.json", "sha256": hashlib.sha256(b"[7]").hexdigest()}
    assert call(box, f"cat {path} >&3", definition=right)["answer"] == [7]
    path.write_text("[8]")
    assert outcome(call(box, "", definition=right)) == ("refused", "definition_mismatch")


@pytest.mark.parametrize("profile", [
    {"write": ["."]}, {"network": {"allow": ["a.invalid"]}}, {"network": {"unrestricted": True}},
    {"network": {"publish": [8000]}}, {"network": {"sockets": ["socket"]}},
], ids=range(5))
def test_side_effects_need_leave(box, profile):
    assert outcome(call(box, "", profile=profile)) == ("refused", "side_effects_refused")


@pytest.mark.parametrize("keys, named", [
    ({"command": []}, "command"), ({"command": "ls"}, "command"), ({"sorces": []}, "sources"),
    ({"profile": {"workspace": "."}}, "workspace"), ({"profile": {"read_host": True}}, "read_host"),
    ({"profile": {"chidren": False}}, "children"), ({"side_effects": "no"}, "side_effects"),
    ({"definition": "abc"}, "definition"), ({"timeout": 0}, "timeout"),
    ({"profile": {"limits": {"timeout": 1}}}, "timeout"),
], ids=range(10))
def test_bad_call_names_its_fault(box, keys, named):
    result = call(box, "", **keys)
    assert outcome(result) == ("refused", "policy_invalid")
    assert named in result["error"]["message"]


def test_profile_can_forbid_children(box):
    command = [*PYTHON, "-c", "import os; os.write(3, b'%d' % os.system('true'))"]
    assert call(box, command=command)["answer"] == 0
    assert call(box, command=command, profile={"children": False})["answer"] != 0


def test_credential_is_masked_in_the_output_and_the_answer(box):
    key = token()
    result = call(box, 'echo $KEY; echo "\\"$KEY\\"" >&3', env={"KEY": key},
                  profile={"credentials": ["KEY"]})
    assert result["stdout"].strip() == result["answer"] == "*" * len(key)


@pytest.mark.parametrize("encode", [
    json.dumps, lambda value: json.dumps(value, ensure_ascii=False).replace("/", "\\/"),
], ids=["ascii", "slashes"])
@pytest.mark.parametrize("odd", ["\n", '"', "\\", "/", "é", "😀"], ids=range(6))
def test_credential_is_masked_however_the_answer_escapes_it(box, encode, odd):
    key = f"\n{token()}{odd}{token()}é"
    text = encode({"kept\n": ["é\\", f"é<{key}{key}>\t", 1], key: ""})
    answer = call(box, "cat >&3", text.encode(), env={"KEY": key},
                  profile={"credentials": ["KEY"]})["answer"]
    assert re.sub(r"\*+", "*", json.dumps(answer)) == json.dumps(
        {"kept\n": ["é\\", "é<*>\t", 1], "*": ""})


def test_tool_cannot_change_the_file_that_holds_its_parameters(box):
    parameters = put(box.root / "parameters", "[1]")
    before = parameters.stat()
    script = "cat >&3; chmod 777 /dev/stdin; touch -d 2001-01-01 /dev/stdin; echo >&0; true"
    path = put(box.root / "call.json", json.dumps({"version": 1, "command": ["sh", "-c", script]}))
    with parameters.open("r+") as file:
        assert json.loads(box.pinfold("tool", "--call", path, stdin=file).out)["answer"] == [1]
    assert parameters.stat().st_ctime_ns == before.st_ctime_ns
    assert (parameters.stat().st_mode, parameters.read_text()) == (before.st_mode, "[1]")


def test_parameters_from_a_socket_can_be_opened_by_name(box):
    path = put(box.root / "call.json", json.dumps(
        {"version": 1, "command": ["sh", "-c", "cat /dev/stdin >&3"]}))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"[5]")
        ours.shutdown(socket.SHUT_WR)
        assert json.loads(box.pinfold("tool", "--call", path, stdin=theirs).out)["answer"] == [5]
