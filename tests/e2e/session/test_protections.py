"""Protections hold for a whole session, and its results and events tell of them."""

import socket

import pytest

from support.harness import PYTHON, put
from support.live import admits, repository, save
from support.processes import wait_until
from support.session import Session


def events_until(session, id, kind):
    seen = []
    while not seen or seen[-1]["event"] != kind:
        seen.append(session.next(id)["event"])
    return seen


class TestProtections:
    def test_a_mask_comes_back_for_every_later_command(self, box):
        secret = put(box.work / ".env")
        session = Session(box, "--deny", "**/.env")
        session.output("true")
        save(secret)
        later = put(box.work / "app/.env")
        wait_until(lambda: session.run("cat .env app/.env")["stdout"] == "")
        assert admits(session.run("true"), "deny", later)
        assert admits(session.do("stop"), "deny", later)

    def test_a_new_protected_path_is_told_once_and_listed_at_the_end(self, box, session):
        first, second = session.run(": >.envrc"), session.run("true")
        assert [each["path"] for each in first["changes"]] == [f"{box.work}/.envrc"]
        assert (len(first["warnings"]), second["changes"], second["warnings"]) == (1, [], [])
        assert list(session.changes()) == [f"{box.work}/.envrc"]
        assert session.do("stop")["changes"] == first["changes"]

    @pytest.mark.tools
    def test_gits_harmless_settings_reach_the_host_after_each_command(self, box):
        git = repository(box)
        session = Session(box)
        assert session.run("git config core.fsmonitor x; git config user.name A")["warnings"]
        assert session.run("git config user.name B")["warnings"] == []
        assert box.host("git", "config", "user.name").out == "B\n"
        assert session.run("echo .. >.git/commondir")["changes"]
        assert "fsmonitor" not in (git / "config").read_text() and not (git / "commondir").exists()

    def test_a_trace_tells_each_command_its_denials(self, box):
        canary = put(box.outside / "canary")
        session = Session(box, "--trace")
        assert str(canary) in [each["target"] for each in session.run(f"cat {canary}")["denials"]]
        assert str(canary) not in str(session.run("true")["denials"])
        session.do("write_file", path="file", data="x")

    def test_a_network_denial_goes_to_the_command(self, box):
        session = Session(box, "--allow-host", "allowed.test")
        script = "import socket; socket.getaddrinfo('other.test', 80)"
        for _ in range(2):
            denials = session.ask("run", argv=[*PYTHON, "-c", script])["denials"]
            assert "other.test" in denials[0]["target"]
        assert session.run("true")["denials"] == []

    @pytest.mark.root
    def test_for_another_user(self, box):
        box.root.chmod(0o755)
        session = Session(box, "--scratch", "--user", "54321:54321")
        session.do("copy_in", to="file", **{"from": put(box.outside / "file")})
        session.do("restore", snapshot=session.do("snapshot")["snapshot"])
        script = "cat /dev/stdin; id -u; stat -c %u file"
        assert session.output(script, stdin="x") == "x54321\n54321\n"


class TestPorts:
    def test_come_and_go(self, box):
        session = Session(box)
        id = session.send("run", stream=True, argv=[*PYTHON, "-uc", (
            "import socket; s = socket.create_server(('127.0.0.1', 3000)); print('up')\n"
            "while True: s.accept()[0].send(b'hi')")])
        session.await_output(id, b"up")
        port = session.do("publish", port=3000)["host_port"]
        with socket.create_connection(("127.0.0.1", port)) as client:
            assert client.recv(2) == b"hi"
        assert session.do("status")["published"] == [{"host_port": port, "port": 3000}]
        session.do("withdraw", host_port=port)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))

    @pytest.mark.scopes
    def test_are_refused_with_landlock(self, box):
        session = Session(box, "--backend", "landlock")
        assert session.error("publish", port=3000) and session.output("echo alive")


class TestEvents:
    def test_come_from_the_start_and_as_they_happen(self, session):
        first = session.start(": >.envrc")
        session.reply(first)
        id = session.send("events")
        seen = events_until(session, id, "ended")
        assert [(each["event"], each.get("id")) for each in seen] == [
            ("started", first), ("protected", None), ("ended", first)]
        session.start("sleep 9", timeout=0.01)
        assert [each["event"] for each in events_until(session, id, "ended")] == [
            "started", "limit", "ended"]

    def test_a_slow_reader_stalls_nothing_and_is_told_what_it_missed(self, box):
        session = Session(box)
        id = session.send("events", window=1)
        for _ in range(200):
            session.do("run", argv=["true", "x" * 3900])
        session.tell(id, "ack", size=1)
        assert events_until(session, id, "dropped")[-1]["count"] > 0

    def test_go_to_a_file_too(self, box):
        session = Session(box, "--events", box.outside / "events")
        session.output("true")
        session.finish()
        assert len((box.outside / "events").read_text().splitlines()) == 2


@pytest.mark.parametrize("line, cause", [
    (b"nonsense", "not valid JSON"), (b"[]", "id"), (b'{"id": 1, "op": "dance"}', "one of"),
    (b'{"id": 1, "op": "read_file"}', "needs"), (b'{"id": 1, "op": "status", "x": 1}', "unknown"),
    (b'{"id": 1, "op": "publish", "port": 70000}', "65535"), (b'{"id": 1, "argv": []}', "argv"),
    (b'{"id": 1, "op": "copy_in", "from": "a", "to": "b"}', "absolute"),
    (b'{"id": 1, "op": "read_file", "path": "a\\u0000"}', "NUL"), (b"x" * (33 << 20), "32 MiB"),
], ids=lambda value: str(value[:30]))
def test_a_bad_request_is_told_its_cause_and_the_session_goes_on(box, line, cause):
    session = Session(box)
    session.write(line + b'\n{"id": 2, "argv": ["true"]}\n')
    error, result = session.finish()
    assert cause in error["error"]["message"] and result["status"] == "ok"


def test_an_id_that_is_in_use_is_refused_without_passing_for_its_reply(box):
    session = Session(box)
    id = session.start("until [ -e go ]; do sleep 0.01; done; echo first")
    session.tell(id, "status")
    assert "in use" in session.reply(None)["error"]["message"]
    session.output(": >go")
    assert session.reply(id)["stdout"] == "first\n"


@pytest.mark.parametrize("flags, code", [
    (("--read", "/missing"), "path_not_found"), (("--as-pid-1",), "policy_invalid"),
    (("--idle", "soon"), "usage")])
def test_a_policy_that_is_refused_is_the_only_line(box, flags, code):
    session = Session(box, *flags)
    assert session.reply(None)["error"]["code"] == code
    assert session.process.wait() == 125
