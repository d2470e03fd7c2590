"""Tool calls, from both APIs."""

import hashlib
import http.server
import threading

import pytest

import pinfold


def shell(script):
    return ["sh", "-c", script]


def test_tool_gets_parameters_and_answers_whatever_it_prints(api):
    parameters = {"text": "é\u2028\0", "big": 2**70, "list": [1.5, None]}
    result = api.run_tool(shell("echo '{noise'; cat >&3"), parameters=parameters)
    assert (result.status, result.answer, result.stdout) == ("ok", parameters, "{noise\n")
    assert api.run_tool(shell("cat >&3")).answer == {}


def test_subprocesses_of_a_tool_see_3000_sources_and_nothing_else(api, tmp_path):
    sources = [f"{n}.txt" for n in range(3000)]
    for name in (*sources, "not-a-source.txt"):
        (tmp_path / name).write_text("line\n")
    command = [*shell('cat "$0"/* | wc -l >&3; echo changed > "$0/0.txt"; true'), tmp_path]
    assert api.run_tool(command, staging_root=tmp_path, sources=sources).answer == 3000
    assert (tmp_path / "0.txt").read_text() == "line\n"


def test_profile_can_forbid_subprocesses():
    command = shell("/bin/true && echo 1 >&3")
    assert pinfold.run_tool(command).answer == 1
    assert pinfold.run_tool(command, profile={"children": False}).answer is None


def test_tool_calls_an_allowed_host_with_its_key(api):
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"served": true}')

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.timeout = 20
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        host = f"localhost:{server.server_port}"
        result = api.run_tool(
            shell(f'echo "$KEY"; curl -sS -H "Authorization: $KEY" http://{host}/ >&3'),
            profile={"network": {"allow": [host]}, "credentials": ["KEY"]},
            side_effects=True, caller_env={"KEY": "hunter2"})
        thread.join()
    assert (result.answer, result.stdout, heard) == ({"served": True}, "*******\n", ["hunter2"])


def test_definition_must_have_its_hash(api, tmp_path):
    tool = tmp_path / "tool.sh"
    tool.write_text("echo 42 >&3")
    definition = {"path": tool, "sha256": hashlib.sha256(tool.read_bytes()).hexdigest()}
    call = {"staging_root": tmp_path, "definition": definition}
    assert api.run_tool(["sh", tool], **call).answer == 42
    tool.write_text("echo 43 >&3")
    assert api.run_tool(["sh", tool], **call).error.code == "definition_mismatch"


@pytest.mark.parametrize("script, code", [
    ("true", "answer_missing"),
    ("echo '{' >&3", "answer_invalid"),
    ("head -c 2000000 /dev/zero | tr '\\0' 1 >&3", "answer_too_large"),
])
def test_bad_answer_has_a_code(api, script, code):
    result = api.run_tool(shell(script))
    assert (result.error.code, result.answer) == (code, None)


@pytest.mark.parametrize("answer", ["[" * 1500 + "]" * 1500, "9" * 5000], ids=["depth", "digits"])
def test_answer_beyond_the_limits_of_pythons_parser_does_not_raise(answer, tmp_path):
    (tmp_path / "answer").write_text(answer)
    result = pinfold.run_tool(shell(f"cat {tmp_path}/answer >&3"), staging_root=tmp_path,
                              sources=["answer"])
    assert result.error.code == "answer_invalid"


def test_each_refusal_has_a_code(api, tmp_path):
    (tmp_path / "staging").mkdir()
    (tmp_path / "outside").touch()
    (tmp_path / "staging/link").symlink_to("../outside")
    for code, options in [
        ("grant_escapes_staging", {"staging_root": tmp_path / "staging", "sources": ["link"]}),
        ("root_grant_refused", {"staging_root": "/", "sources": [tmp_path / "outside"]}),
        ("side_effects_refused", {"profile": {"write": [tmp_path]}}),
        ("side_effects_refused", {"profile": {"network": {"allow": ["localhost:1"]}}}),
        ("policy_invalid", {"stagingRoot": tmp_path}),
        ("usage", {"parameters": {1, 2}}),
    ]:
        result = api.run_tool(shell("echo 1 >&3"), **options)
        assert (result.status, result.error.code, result.answer) == ("refused", code, None)


def test_tool_is_ended_at_its_timeout(api):
    assert api.run_tool(["sleep", "60"], timeout="50ms").status == "timeout"
