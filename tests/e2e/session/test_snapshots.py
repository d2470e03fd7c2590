"""A session's changes, snapshots and forks."""

import json
import os
import urllib.request

import pytest

from support.harness import PATIENCE, PYTHON, put, snapshot
from support.live import repository
from support.processes import Watch
from support.session import SLEEP, Session

LOOK = """for top in . "${TMPDIR:-/tmp}" ~; do (cd "$top"
          find . -mindepth 1 -path ./pinfold-\\* -prune -o \\
          -printf '%p %y %m %n %l\\n' -type f -readable -exec cat {} \\; 2>&1) | sort; done"""
FIRST = """echo 1 >new; echo 1 >>old; rm gone; rm -r tree; mkdir tree; mkfifo pipe; ln new second
           ln -s new link; mkdir -m 500 closed; echo 1 >"${TMPDIR:-/tmp}/t"; echo 1 >~/h"""
SECOND = """echo 2 >new; rm -f old link; echo 2 >gone; mkdir -p tree/more; rm "${TMPDIR:-/tmp}/t"
            echo 2 >~/h; echo 2 >~/later"""


@pytest.fixture(params=["stage", "dry-run", "scratch",
                        pytest.param("landlock", marks=pytest.mark.scopes)])
def keeper(request, box):
    """A session that keeps its changes to itself, with the same three paths at the start."""
    flags = {"stage": ("--stage", box.root / "stage"), "dry-run": ("--dry-run",),
             "scratch": ("--scratch",), "landlock": ("--scratch", "--backend", "landlock")}
    session = Session(box, *flags[request.param], env={"TMPDIR": box.outside})
    for name in ("old", "gone", "tree/file"):
        put(box.work / name, "0\n")
    session.output("[ -e old ] || { mkdir tree; echo 0 | tee old gone tree/file; }")
    return session


@pytest.fixture(params=["--stage", "--dry-run"])
def staged(request, box):
    for name in ("old", "gone"):
        put(box.work / name, "0\n")
    return Session(box, request.param, *[box.root / "stage"] * (request.param == "--stage"))


class TestSnapshot:
    def test_each_can_be_restored_again_and_again(self, box, keeper):
        before = snapshot(box.work)
        states = {}
        for script in ("true", FIRST, SECOND):
            keeper.output(script)
            states[keeper.do("snapshot")["snapshot"]] = keeper.output(LOOK)
        assert len(set(states.values())) == 3
        for id in [*states, *states][::-1]:
            keeper.do("restore", snapshot=id)
            assert keeper.output(LOOK) == states[id]
            keeper.output("echo more >>new")
        assert snapshot(box.work) == before

    def test_processes_outlive_a_snapshot_and_not_a_restore(self, keeper):
        keeper.output(f"{SLEEP} &")
        counter = keeper.start("until [ -e go ]; do sleep 0.01; done")
        running = keeper.start(SLEEP)
        id = keeper.do("snapshot")["snapshot"]
        keeper.output(": >go")
        assert keeper.reply(counter)["status"] == "ok"
        keeper.await_named("sleep", 2)
        keeper.do("restore", snapshot=id)
        assert (keeper.reply(running)["status"], keeper.named("sleep")) == ("cancelled", [])

    def test_is_of_one_moment(self, keeper):
        keeper.output("(while :; do n=$((n+1)); echo $n >>a; echo $n >>~/b; done) & sleep 0.05")
        keeper.do("restore", snapshot=keeper.do("snapshot")["snapshot"])
        first, second = map(int, keeper.output("tail -qn1 a ~/b").split())
        assert first - second in (0, 1)

    def test_a_published_port_stays(self, box):
        session = Session(box, "--scratch")
        port = session.do("publish", port=3000)["host_port"]
        session.do("restore", snapshot=session.do("snapshot")["snapshot"])
        id = session.send("run", argv=[*PYTHON, "-um", "http.server", "3000"], stream=True)
        session.await_output(id, b"Serving")
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=PATIENCE).status == 200

    @pytest.mark.parametrize("script", ["rmdir ../sub", "chmod 0 .."])
    def test_one_with_an_unusable_directory_can_be_restored(self, box, script):
        (box.work / "sub").mkdir()
        session = Session(box, "--dry-run", "--cwd", "sub")
        session.output(script)
        session.do("restore", snapshot=session.do("snapshot")["snapshot"])
        assert session.run("true")["error"]["code"] == "cwd_outside_grants"
        assert session.output("echo alive", cwd="/tmp") == "alive\n"

    def test_an_unknown_or_dropped_one_changes_nothing(self, keeper):
        id = keeper.do("snapshot")["snapshot"]
        keeper.do("drop_snapshot", snapshot=id)
        keeper.output("echo 1 >new")
        assert id in keeper.error("restore", snapshot=id)["message"]
        assert keeper.output("cat new") == "1\n"

    def test_is_refused_where_writes_go_to_the_host(self, session):
        for op in ("snapshot", "fork", "patch", "apply"):
            assert "--stage" in session.error(op)["hint"]

    def test_a_restored_stage_can_be_applied_afterwards(self, box):
        put(box.work / "gone")
        session = Session(box, "--stage", box.root / "stage")
        session.output("echo 1 >new; rm gone")
        id = session.do("snapshot")["snapshot"]
        session.output("echo 2 >new; echo 2 >later")
        session.do("restore", snapshot=id)
        session.finish()
        assert box.pinfold("apply", box.root / "stage").returncode == 0
        assert {path.name: path.read_text() for path in box.work.iterdir()} == {"new": "1\n"}

    def test_nothing_is_left_on_disk(self, box, keeper):
        keeper.do("restore", snapshot=keeper.do("snapshot")["snapshot"])
        keeper.fetch("patch")
        keeper.finish()
        assert os.listdir(box.outside) == []


class TestFork:
    def test_starts_the_same_and_goes_its_own_way(self, keeper):
        keeper.output(FIRST)
        state = keeper.output(LOOK)
        fork = keeper.fork()
        assert fork.output(LOOK) == state
        fork.output(SECOND)
        assert keeper.output(LOOK) == state != fork.output(LOOK)
        keeper.finish()
        assert fork.fork().output("cat new") == "2\n"

    def test_from_a_snapshot_into_a_stage_of_its_own(self, box, staged):
        staged.output("echo 1 >new")
        id = staged.do("snapshot")["snapshot"]
        staged.output("echo 2 >new")
        assert staged.error("fork", stage=box.outside)["code"] == "stage_invalid"
        staged.fork(snapshot=id, stage=box.root / "other").do("stop")
        assert box.pinfold("apply", box.root / "other").returncode == 0
        assert (box.work / "new").read_text() == "1\n"

    def test_ends_with_its_client(self, keeper):
        fork = keeper.fork()
        with Watch([fork.do("status")["session"]["pid"]]) as watch:
            fork.process.kill()
            assert watch.alive(PATIENCE) == []
        assert keeper.output("echo alive") == "alive\n"

    def test_keeps_the_policy(self, box):
        secret = put(box.work / ".env")
        fork = Session(box, "--dry-run", "--deny", secret, "--env", "A=1").fork()
        assert fork.run("echo $A; cat .env")["stdout"] == "1\n"

    def test_cannot_write_its_parents_events(self, box):
        events = box.outside / "events"
        session = Session(box, "--scratch", "--write", box.outside, "--events", events)
        session.fork().run(f"echo forged >{box.outside}/other; echo forged >>{events}")
        assert (box.outside / "other").exists() and "forged" not in events.read_text()
        events.unlink()
        assert session.fork().output("echo alive") == "alive\n"


class TestChanges:
    def test_are_listed_while_it_runs(self, box, staged):
        assert staged.changes() == {}
        staged.output(f"echo 1 >new; echo 1 >>old; rm gone; {SLEEP} &")
        assert staged.changes() == {f"{box.work}/new": "added", f"{box.work}/old": "modified",
                                    f"{box.work}/gone": "deleted"}
        staged.output("rm new; echo 1 >>old")
        assert len(staged.changes()) == 2

    def test_of_a_scratch_workspace_are_its_files(self, box, backend):
        session = Session(box, *backend, "--scratch")
        workspace = session.output("mkdir a; echo 1 >a/file; pwd").strip()
        assert session.changes() == {f"{workspace}/a": "added", f"{workspace}/a/file": "added"}
        assert b"+++ b/a/file\n" in session.fetch("patch")
        assert "copy" in session.error("apply")["hint"]

    def test_the_patch_applies(self, box, staged):
        staged.output("echo 1 >new; echo 1 >>old; rm gone")
        assert box.host("git", "apply", input=staged.fetch("patch")).returncode == 0
        assert {path.name: path.read_text() for path in box.work.iterdir()} == {
            "new": "1\n", "old": "0\n1\n"}

    def test_can_be_applied_again_and_again(self, box, staged):
        look = "find . -type f | sort | xargs head -v /dev/null"
        for script in ("mkdir -p d/e; echo 1 >d/a; echo 1 >d/e/b; echo 1 >>old; rm gone",
                       "echo 2 >>d/a; rm d/e/b; echo 2 >>old; echo 2 >gone", "mv d/a d/c; rm gone",
                       "rm -r d old; echo 3 >new"):
            staged.output(script)
            assert staged.do("apply")["applied"]
            assert box.host("sh", "-c", look).out == staged.output(look)
            assert staged.changes() == {}

    def test_apply_holds_back_and_refuses_as_the_subcommand_does(self, box, staged):
        staged.output("echo 1 >>old; echo 1 >.envrc; echo 1 >new")
        staged.changes()
        put(box.work / "old", "host\n")
        reply = staged.ask("apply")
        assert (reply["error"]["code"], len(reply["conflicts"])) == ("stage_conflict", 1)
        reply = staged.do("apply", exclude=["old"])
        assert [each["path"] for each in reply["held"]] == [f"{box.work}/.envrc"]
        staged.do("apply", paths=["old"], force=True)
        assert sorted(os.listdir(box.work)) == ["gone", "new", "old"]
        assert (box.work / "old").read_text() == "0\n1\n"

    def test_a_killed_session_leaves_its_stage_whole(self, box):
        session = Session(box, "--stage", box.root / "stage")
        session.output("echo 1 >first")
        session.changes()
        session.output("echo 2 >second")
        with Watch([session.process.pid, *session.tree()]) as watch:
            session.process.kill()
            assert watch.alive(PATIENCE) == []
        changes = json.loads(box.pinfold("diff", "--json", box.root / "stage").out)["changes"]
        assert [(each["change"], each["conflict"]) for each in changes] == [("added", False)] * 2

    @pytest.mark.tools
    def test_a_commit_and_a_remote_survive_a_restore(self, box):
        repository(box)
        session = Session(box, "--dry-run")
        session.output("git remote add a https://example.org/a; git config user.name A;"
                       "git config user.email a@b; git commit -qm second --allow-empty")
        session.do("restore", snapshot=session.do("snapshot")["snapshot"])
        assert session.output("git remote; git log -1 --format=%s") == "a\nsecond\n"
