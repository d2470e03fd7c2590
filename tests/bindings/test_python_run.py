"""run, plan and probe, from both APIs."""

import hashlib
import json
import os
import pickle
import resource
import subprocess
import sys
from dataclasses import fields

import pytest

import pinfold


def fake_pinfold(monkeypatch, directory, content):
    path = directory / "pinfold"
    path.write_text(content)
    path.chmod(0o755)
    monkeypatch.setenv("PINFOLD_BIN", str(path))


def verdict(result):
    return result.status, result.exit_code, result.error and result.error.code


def test_result_has_the_status_and_both_streams(api):
    result = api.run(["sh", "-c", "echo out; echo err >&2; exit 3"])
    assert verdict(result) == ("nonzero", 3, None)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert "seccomp" in result.enforced and result.usage.wall_ms > 0
    assert pickle.loads(pickle.dumps(result)) == result


def test_workspace_is_scratch_unless_named(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert api.run(["touch", "made"]).status == "ok"
    assert not (tmp_path / "made").exists()
    assert api.run(["touch", "made"], workspace=".").status == "ok"
    assert (tmp_path / "made").exists()


def test_bytes_that_are_not_utf8_survive_everywhere(api, tmp_path):
    path = os.fsencode(tmp_path) + b"/\xff"
    with open(path, "wb") as file:
        file.write(b"\xfe")
    for spelling in (path, os.fsdecode(path), tmp_path / os.fsdecode(b"\xff")):
        result = api.run(["sh", "-c", 'cat "$1" -; printf "$V" >&2', "-", spelling],
                         read=[spelling], env={"V": b"\xfd"}, input=b"\x00\xfc")
        assert (result.stdout_bytes, result.stderr_bytes) == (b"\xfe\x00\xfc", b"\xfd")
    assert api.run(["echo", "é"]).stdout_bytes == "é\n".encode()


def test_large_input_and_output_do_not_deadlock(api):
    data = os.urandom(4 << 20).hex()
    result = api.run(["sh", "-c", "tee /dev/stderr | sha256sum"], input=data)
    assert result.stdout.split()[0] == hashlib.sha256(data.encode()).hexdigest()
    assert result.truncated and len(result.stderr) + result.stderr_omitted == len(data)


def test_input_that_nobody_reads_is_no_error(api):
    assert api.run(["true"], input=bytes(4 << 20)).status == "ok"
    assert api.run(["true"], input=bytes(4 << 20), read=["/"]).status == "refused"


def test_policy_that_pinfold_stops_reading_is_refused():
    assert pinfold.run(["true"], env={"A": "x" * (20 << 20)}).error.code == "policy_too_large"


def test_policy_of_50000_paths_arrives_whole(api, tmp_path):
    (tmp_path / "last").write_text("here")
    paths = [f"{tmp_path}/{n}" for n in range(49_999)] + [tmp_path / "last"]
    assert api.run(["cat", tmp_path / "last"], read_optional=paths).stdout == "here"


def test_caller_env_is_where_pinfold_reads_variables(api, monkeypatch):
    monkeypatch.setenv("OWN", "from the host")
    command = ["sh", "-c", 'echo "$OWN/$GIVEN/${#KEY}"']
    assert api.run(command, pass_env=["OWN", "GIVEN"]).stdout == "from the host//0\n"
    result = api.run(command, pass_env=["OWN", "GIVEN"], credentials=["KEY"],
                     caller_env={"GIVEN": "given", "KEY": "hunter2"})
    assert result.stdout == "/given/7\n"


def test_verify_takes_paths_as_keys(tmp_path):
    (tmp_path / "file").write_text("right")
    for content, status in ((b"right", "ok"), (b"wrong", "refused")):
        verify = {tmp_path / "file": hashlib.sha256(content).hexdigest()}
        assert pinfold.run(["true"], read=[tmp_path], verify=verify).status == status


def test_unknown_key_reaches_pinfold_and_is_refused(api):
    result = api.run(["true"], timeout=5)
    assert verdict(result) == ("refused", 125, "policy_invalid")
    assert "limits.timeout" in f"{result.error.message} {result.error.hint}"
    assert api.run(["sleep", "60"], limits={"timeout": 0.05}).status == "timeout"


@pytest.mark.parametrize("argv, options, code", [
    ("true", {}, "usage"),
    ([], {}, "usage"),
    (["a\0b"], {}, "usage"),
    ([1], {}, "usage"),
    (["true"], {"input": 5}, "usage"),
    (["true"], {"caller_env": {"A": 1}}, "usage"),
    (["true"], {"deny": object()}, "policy_invalid"),
    (["true"], {"deny": None}, "policy_invalid"),
    (["true"], {"limits": {"timeout": float("nan")}}, "policy_invalid"),
])
def test_bad_arguments_are_refused(argv, options, code):
    assert verdict(pinfold.run(argv, **options)) == ("refused", 125, code)


@pytest.mark.parametrize("named", ["missing", ".", ""])
def test_bad_pinfold_bin_is_refused_although_path_has_one(api, monkeypatch, tmp_path, named):
    real = api.run(["true"], read=["/"])
    (tmp_path / "pinfold").symlink_to(os.environ["PINFOLD_BIN"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PINFOLD_BIN", named)
    for result in (api.run(["true"]), api.plan(), api.probe(), api.run_tool(["true"])):
        assert verdict(result) == ("refused", 125, "pinfold_not_found")
        assert result.raw.keys() == real.raw.keys()


def test_only_absolute_entries_of_path_are_searched(monkeypatch, tmp_path):
    (tmp_path / "pinfold").symlink_to(os.environ["PINFOLD_BIN"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PINFOLD_BIN")
    monkeypatch.setenv("PATH", ".::/nonexistent")
    assert pinfold.run(["true"]).error.code == "pinfold_not_found"
    monkeypatch.setenv("PATH", f"/nonexistent:{tmp_path}")
    assert pinfold.run(["true"], caller_env={}).status == "ok"


def test_pinfold_that_leaves_no_result_is_an_error(api, monkeypatch, tmp_path):
    fake_pinfold(monkeypatch, tmp_path, "#!/bin/sh\necho '{\"vers'; printf 'oh\\033no' >&2\n")
    result = api.run(["true"])
    assert verdict(result) == ("error", 125, "supervision_failed")
    assert r"oh\x1bno" in result.error.message


def test_file_that_the_kernel_cannot_execute_is_not_pinfold(monkeypatch, tmp_path):
    fake_pinfold(monkeypatch, tmp_path, "no program")
    assert verdict(pinfold.run(["true"])) == ("refused", 125, "pinfold_not_found")


def test_argument_too_long_for_the_kernel_is_a_result(api):
    assert verdict(api.run(["true", "x" * (4 << 20)])) == ("error", 125, "setup_failed")


def test_shortage_of_descriptors_is_a_result_and_leaks_none():
    before = os.listdir("/proc/self/fd")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with open(os.devnull) as lowest_free:
        base = lowest_free.fileno()
    results = []
    try:
        for spare in range(7):
            resource.setrlimit(resource.RLIMIT_NOFILE, (base + spare, limits[1]))
            results.append(pinfold.run(["true"], input="x"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert {verdict(each) for each in results} == {("error", 125, "setup_failed")}
    assert os.listdir("/proc/self/fd") == before


def test_python_without_memfd_create_and_pidfd_open_works(api, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert api.run(["cat"], input="through").stdout == "through"


def test_host_with_closed_standard_streams_works():
    program = ("import os, pinfold; os.closerange(0, 3)\n"
               "os._exit(pinfold.run(['sh', '-c', 'exit $(cat)'], input='7').exit_code)")
    assert subprocess.run([sys.executable, "-B", "-c", program]).returncode == 7


def test_plan_shows_the_grants_or_the_refusal(api, tmp_path):
    plan = api.plan(read=[tmp_path])
    assert [each.access for each in plan.entries if each.path == str(tmp_path)] == ["read"]
    assert plan.workspace == "/run/pinfold/workspace"
    assert verdict(api.plan(read=["/"])) == ("refused", 125, "root_grant_refused")


def test_probe_proves_the_controls_and_a_policy(tmp_path):
    (tmp_path / "secret").write_text("canary")
    probe = pinfold.probe(read=[tmp_path], deny=[tmp_path / "secret"])
    states = {each.name: each.state for each in probe.probes}
    assert states["seccomp"] == states[f"policy-deny:{tmp_path}/secret"] == "proved"
    assert probe.host.uid == os.getuid()


def test_probe_refuses_a_bad_policy(api):
    assert verdict(api.probe(raed=[])) == ("refused", 125, "policy_invalid")


def test_classes_have_a_field_for_every_key_of_the_json():
    plan = pinfold.plan()
    for record in (pinfold.run(["true"]), pinfold.run_tool(["true"]), plan, *plan.entries):
        assert record.raw.keys() <= {each.name for each in fields(record)}, json.dumps(record.raw)
