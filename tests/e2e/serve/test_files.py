"""The files that a request brings and takes away, and its directory."""

import base64
import os
import stat

import pytest

from support.harness import FOREVER, PYTHON, put, snapshot, token
from support.processes import wait_until
from support.serve import LANDLOCK, SLEEP, Server, shell

BINARY = {"base64": base64.b64encode(bytes(range(256)) * 4000).decode()}


@pytest.fixture(params=[(), LANDLOCK], ids=["namespace", "landlock"])
def backend(request):
    return request.param


def python(script, *arguments):
    return [*PYTHON, "-c", "import os, sys\n" + script, *map(str, arguments)]


def skipped(result):
    return {entry["path"]: entry["reason"] for entry in result["files_skipped"]}


def code(result):
    return result["error"] and result["error"]["code"]


@pytest.mark.parametrize("pool", [0, 1])
def test_files_go_in_and_come_back(box, backend, pool):
    server = Server(box, *backend, "--pool", pool)
    files = {"a/b/text": "é\0\n", "a/binary": BINARY, "empty": "",
             "a/run": {"text": "#!/bin/sh\necho ran >made\n", "mode": "750"}}
    result = server.ask(["./run"], files=files, cwd="a", collect=["**"])
    assert result["status"] == "ok", result
    assert result["files"] == {**files, "a/run": files["a/run"]["text"], "a/made": "ran\n"}
    assert (result["files_omitted"], result["files_skipped"]) == (0, [])
    assert server.output(["stat", "-c%a", "x"], files={"x": {"text": "", "mode": 0o400}}) == "400\n"
    assert server.ask(["true"], collect=["**"])["files"] == {}
    assert "files" not in server.ask(["true"])


def test_patterns(box, backend):
    server = Server(box, *backend, "--pool", 1)
    names = ["a.x", ".b.x", "c.y", "d/e.x", "d/f/g.x", "d/f/h.y", "[i]"]
    for patterns, matches in [
            (["*.x"], "a.x .b.x"), (["**/*.y"], "c.y d/f/h.y"), (["d/f"], "d/f/g.x d/f/h.y"),
            (["{a,c}.?", "./a.x", "absent", "a.x/b"], "a.x c.y"), (["*/*"], "d/e.x"),
            (["d/**/g.x", "\\[i]"], "d/f/g.x [i]"), (["d/../a.x"], "d/../a.x"), ([], "")]:
        result = server.ask(["true"], files={name: name for name in names}, collect=patterns)
        assert (sorted(result["files"]), result["files_omitted"]) == (sorted(matches.split()), 0)


def test_a_directory_is_entered_or_refused(box, backend):
    put(box.work / "sub/file")
    server = Server(box, *backend, "--pool", 1, "--workspace", ".")
    for cwd in ("sub", str(box.work / "sub")):
        assert server.output(["printenv", "PWD"], cwd=cwd) == f"{box.work}/sub\n"
    for cwd in ("absent", "sub/file", str(box.outside)):
        error = server.ask(["true"], cwd=cwd)["error"]
        assert error["code"] == "cwd_outside_grants" and f"{cwd}: " in error["message"]


def test_files_reach_only_what_the_command_could_write(box, backend):
    canary, shown = put(box.outside / "canary"), put(box.home / "shown/file")
    for name, target in dict(file=canary, dir=box.outside, new=box.outside / "new", loop="loop",
                             exe="/proc/self/exe", inside="real").items():
        (box.work / name).symlink_to(target)
    os.mkfifo(box.work / "fifo")
    before = snapshot(box.outside), snapshot(shown.parent)
    server = Server(box, *backend, "--pool", 1, "--workspace", ".", "--read", shown.parent)
    for path in ("file", "dir/canary", "dir/a/b", "new", "loop", "exe", "fifo", "../outside/canary",
                 canary, shown, "/dev/null", "/proc/self/comm", "/proc/self/fd/1",
                 f"/proc/self/root{canary}", f"/proc/{os.getpid()}/root{canary}"):
        result = server.ask(["touch", "ran"], files={str(path): "x" * 300000})
        assert code(result) == "file_not_written" and str(path) in result["error"]["message"]
    assert (snapshot(box.outside), snapshot(shown.parent)) == before
    assert not (box.work / "ran").exists()
    assert server.output(["cat", "real"], files={"inside": "through"}) == "through"
    granted = Server(box, *backend, "--workspace", ".", "--write", box.outside)
    granted.output(["true"], files={"dir/canary": "x"})
    assert canary.read_text() == "x"


def test_collect_reaches_only_what_the_command_could_read(box, backend):
    canary = put(box.outside / "canary")
    links = dict(file=canary, dir=box.outside, root=f"/proc/self/root{canary}", loop="loop",
                 caller=f"/proc/{os.getpid()}/root{canary}", exe="/proc/self/exe", zero="/dev/zero",
                 environ="/proc/self/environ", init="/proc/1/environ", version="/proc/version",
                 inside="real")
    plant = python(f"for name, target in {({k: str(v) for k, v in links.items()})}.items():\n"
                   "    os.symlink(target, name)\n"
                   "os.mkfifo('fifo'); open('real', 'w').write('own')\n"
                   "os.close(os.open('closed', os.O_CREAT, 0))")
    patterns = ["*", "dir/*", "dir/canary", str(canary), f"{'../' * 9}{canary}", "/proc/**"]
    result = Server(box, *backend).ask(plant, collect=patterns)
    assert result["files"] == {"real": "own", "inside": "own"}
    assert {"fifo": "not_regular", "zero": "not_regular", "version": "not_regular",
            "file": "unreadable", "exe": "unreadable", "closed": "unreadable",
            }.items() <= skipped(result).items()
    granted = Server(box, *backend, "--read", box.outside).ask(plant, collect=patterns)
    assert granted["files"]["file"] == granted["files"]["dir/canary"] == canary.read_text()


def test_masks_and_protections_hold_for_both(box):
    names = [".env", "hidden", "private/key", "deep/a.pem"]
    for name in (*names, "kept", "private/shown"):
        put(box.work / name, "host")
    (box.work / "link").symlink_to(".env")
    server = Server(box, "--workspace", ".", "--deny", ".env", "--hide", "hidden", "--deny",
                    "private", "--deny", "**/*.pem", "--protect", "kept", "--except",
                    "private/shown")
    for name in (*names, "link", "kept"):
        assert code(server.ask(["true"], files={name: "x"})) == "file_not_written"
    result = server.ask(["true"], collect=["**", "private/shown", *names])
    assert result["files"] == {"kept": "host", "private/shown": "host"}
    assert {skipped(result)[name] for name in (".env", "hidden", "link")} == {"denied"}


def test_a_mask_that_the_host_removes_after_the_command_still_holds(box):
    """Its reader spends time in `wide`, and all the while the host replaces the denied files."""
    for number in range(3000):
        (box.work / "wide" / str(number)).mkdir(parents=True)
    put(box.work / "z.env")
    server = Server(box, "--workspace", ".", "--deny", "z.env", "--deny", "*.pem", "--deny", "late")
    server.send(id=1, argv=["touch", "ran"], collect=[*["wide/**"] * 20, "z.env", "z.pem", "late"])
    wait_until((box.work / "ran").exists)
    wait_until(lambda: not server.named("touch"))
    for name in ("z.env", "z.pem", "late"):
        put(box.outside / "new").rename(box.work / name)
    assert server.receive()["files"] == {}


def test_files_are_collected_after_a_timeout_or_a_limit_but_not_a_cancellation(box, backend):
    server = Server(box, *backend, "--pool", 1, "--grace", "50ms", env={"TMPDIR": box.outside})
    stubborn = shell(f"trap '' TERM; exec sleep {FOREVER}")
    for argv, keys, status in ((stubborn, {"timeout": 1}, "timeout"),
                               (["yes"], {"limits": {"output": 10}}, "limit")):
        result = server.ask(argv, files={"log": "so far"}, collect=["log"], **keys)
        assert (result["status"], result["files"]) == (status, {"log": "so far"})
    server.send(id=1, argv=SLEEP, collect=["*"])
    wait_until(lambda: server.named("sleep"))
    server.send(id=1, cancel=True)
    assert ["files" in result for result in server.finish()] == [False]
    assert list(box.outside.iterdir()) == []


def test_credentials_are_redacted_in_names_and_contents(box, backend):
    secret = token()
    server = Server(box, *backend, "--credential", "KEY", env={"KEY": secret})
    result = server.ask(python("key = os.environb[b'KEY']; os.mkfifo(b'p' + key)\n"
                               "open(key, 'wb').write(b'\\xff' * 65530 + key)"), collect=["*"])
    stars = "*" * len(secret)
    assert base64.b64decode(result["files"][stars]["base64"]) == b"\xff" * 65530 + stars.encode()
    assert skipped(result) == {"p" + stars: "not_regular"}


def test_what_is_left_out_is_listed(box):
    server = Server(box, "--pool", 1)
    result = server.ask(python("open('sparse', 'w').truncate(1 << 40); open(b'\\xff', 'w')\n"
                               "for name in 'ab': open(name, 'w').write('x' * (17 << 20))\n"
                               "open('z', 'w')"), collect=["*", "*"])
    assert (sorted(result["files"]), result["files_omitted"]) == (["a", "z"], 3)
    assert skipped(result) == {"b": "too_large", "sparse": "too_large", "\ufffd": "bad_name"}
    result = server.ask(python("for n in range(11500): open(str(n), 'w')"), collect=["*"])
    assert (len(result["files"]), result["files_omitted"]) == (10000, 1500)
    assert list(skipped(result).values()) == ["too_many"] * 1000


def test_a_search_without_end_is_stopped(box):
    result = Server(box).ask(python("for n in range(50): os.symlink('.', str(n))"),
                             collect=["*/" * 8 + "absent", "later"])
    assert skipped(result) == {"*/" * 8 + "absent": "search_stopped", "later": "search_stopped"}


def test_a_tree_too_deep_to_name_is_skipped(box, backend):
    result = Server(box, *backend).ask(
        python("open('top', 'w')\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')"),
        collect=["**", "./" * 2000 + "**/absent"])
    assert (result["files"], set(skipped(result).values())) == ({"top": ""}, {"unreadable"})


def test_a_dry_run_collects_what_it_drops(box):
    put(box.work / "old", "host")
    server = Server(box, "--workspace", ".", "--dry-run", env={"TMPDIR": box.outside})
    result = server.ask(shell("echo made >made"), files={"old": "given"}, collect=["*"])
    assert result["files"] == {"old": "given", "made": "made\n"}
    assert len(result["changes"]) == 2
    server.finish()
    assert [path.read_text() for path in box.work.iterdir()] == ["host"]
    assert list(box.outside.iterdir()) == []


@pytest.mark.root
def test_another_user_writes_and_reads_with_only_its_own_rights(box, backend):
    box.root.chmod(0o755)
    os.chown(box.work, 54321, 54321)
    put(box.work / "roots").chmod(0o660)
    server = Server(box, *backend, "--workspace", ".", "--user", "54321:54321")
    result = server.ask(["true"], files={"d/own": {"text": "x", "mode": "600"}}, collect=["**"])
    assert (result["files"], skipped(result)) == ({"d/own": "x"}, {"roots": "unreadable"})
    made = (box.work / "d/own").stat()
    assert (made.st_uid, stat.S_IMODE(made.st_mode)) == (54321, 0o600)
    assert code(server.ask(["true"], files={"roots": "x"})) == "file_not_written"


@pytest.mark.parametrize("flag", ["--trace", "--as-pid-1", "--no-children", "--read-host"])
def test_other_settings_leave_files_working(box, flag):
    result = Server(box, flag).ask(["cp", "a", "/tmp/b"], files={"a": "x"}, collect=["/tmp/b"])
    assert result["files"] == {"/tmp/b": "x"}


def test_files_that_do_not_fit_are_refused(box):
    result = Server(box, "--tmp-size", "64K").ask(["true"], files={"big": BINARY})
    assert code(result) == "file_not_written" and "No space" in result["error"]["message"]


def test_malformed_files_and_patterns_name_their_fault(box):
    server = Server(box, "--pool", 0, "--max-file-size", 4)
    for keys, cause in [
            ({"files": []}, "an object"), ({"files": {"": ""}}, "empty"),
            ({"files": {"a/": ""}}, "directory"), ({"files": {"a": 1}}, "a string"),
            ({"files": {"a" * 256: ""}}, "255"), ({"files": {"a": {"mode": "644"}}}, "either"),
            ({"files": {"a": {"text": "", "base64": ""}}}, "either"),
            ({"files": {"a": {"base64": "!"}}}, "base64"), ({"files": {"a": "12345"}}, "4 bytes"),
            *(({"files": {"a": {"text": "", "mode": m}}}, "mode") for m in (755, "4755", "8", -1)),
            ({"files": {str(n): "" for n in range(10001)}}, "10,000"), ({"cwd": ""}, "empty"),
            ({"collect": "*"}, "a list"), ({"collect": [""]}, "empty"),
            ({"collect": ["a"] * 1025}, "1,024"), ({"collect": ["a/" * 2048]}, "4095")]:
        error = server.ask(["true"], **keys)["error"]
        assert error["code"] == "request_invalid" and cause in error["message"], keys
