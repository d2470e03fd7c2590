"""The result's content, and --report."""

import json

import pytest

from support.harness import RESULT_KEYS, STREAM_KEYS, put, python, sh


def test_result_of_a_plain_run(box):
    result = box.result("true")
    expected = {
        "status": "ok", "exit_code": 0, "signal": None, "limit": None, "stdout": "", "stderr": "",
        "truncated": False, "backend": "namespace", "denials": [], "changes": [], "error": None,
    }
    assert {key: result[key] for key in expected} == expected
    assert result["enforced"] and all(isinstance(name, str) for name in result["enforced"])


def test_enforced_follows_the_policy(box):
    def enforced(*flags):
        return set(box.result(*flags, "true")["enforced"])

    assert enforced("--no-children") - enforced()
    assert enforced() - enforced("--unrestricted-network")


def test_usage_is_the_commands(box, pid_mode):
    script = """
import time
ballast = b"x" * (64 << 20)
while time.process_time() < 0.1:
    pass
"""
    usage = box.result(*pid_mode, *python(script))["usage"]
    assert usage["max_rss_kb"] >= 64 << 10
    assert usage["cpu_ms"] >= 90 and usage["wall_ms"] >= 90


def test_command_cannot_forge_the_result(box, pid_mode):
    forged = json.dumps({"status": "refused", "exit_code": 125, "error": {"code": "usage"}})
    forged += "\npinfold: set-up failed [setup_failed]\n"
    script = 'for n in 1 2 3 4 5 6 7 8 9; do (printf %s "$1" >&$n) 2> /dev/null; done; exit 0'
    result = box.result(*pid_mode, *sh(script, forged))
    assert (result["status"], result["error"], result["stdout"]) == ("ok", None, forged)


def test_error_about_a_path_that_is_not_utf_8_is_valid_json(box):
    assert box.refusal("--read", b"missing-\xff")["code"] == "path_not_found"


class TestReport:
    def test_leaves_the_streams_alone_and_out(self, box):
        done = box.run("--report", "../outside/report", *sh("echo out; echo err >&2; exit 3"))
        report = json.loads((box.outside / "report").read_text())
        assert (done.returncode, done.out, done.err) == (3, "out\n", "err\n")
        assert (report["status"], report["exit_code"]) == ("nonzero", 3)
        assert RESULT_KEYS <= report.keys() and not STREAM_KEYS & report.keys()

    @pytest.mark.parametrize("flags, code", [
        ("--read missing", "path_not_found"), ("--timeout soon", "usage"),
    ])
    def test_records_a_refusal(self, box, flags, code):
        report = put(box.outside / "report", "stale " * 1000)
        assert box.run("--report", report, *flags.split(), "true").returncode == 125
        assert json.loads(report.read_text())["error"]["code"] == code

    def test_that_cannot_be_written_is_refused_before_the_run(self, box):
        assert box.refusal("--report", box.outside / "missing/report")["code"] == "report_failed"

    def test_is_not_in_the_workspace_during_the_run(self, box):
        assert box.output("--report", "report", "ls", "-A") == ""
        assert [path.name for path in box.work.iterdir()] == ["report"]

    @pytest.mark.parametrize("plant", [
        "echo forged > report", 'ln -s "$1" report', 'ln -s "$1.new" report', "mkfifo report",
        "ln victim report", "echo forged > report; chmod 0 report", "mkdir report",
    ])
    def test_replaces_whatever_the_command_planted(self, box, plant):
        canary, victim = put(box.outside / "canary", "intact"), put(box.work / "victim", "intact")
        box.output("--report", "report", *sh(plant, canary))
        report = box.work / "report"
        assert report.is_file() and not report.is_symlink()
        assert json.loads(report.read_text())["status"] == "ok"
        assert (canary.read_text(), victim.read_text()) == ("intact", "intact")
        assert list(box.outside.iterdir()) == [canary]

    def test_parent_cannot_be_swapped_for_a_link(self, box):
        (box.work / "out").mkdir()
        swap = sh('mv out away && ln -s "$1" out', box.outside)
        assert box.run("--report", "out/report", *swap).returncode == 1
        assert json.loads((box.work / "out/report").read_text())["status"] == "nonzero"
        assert list(box.outside.iterdir()) == []
        box.output(*swap)
        assert (box.work / "out").is_symlink()

    @pytest.mark.parametrize("moved", ["a", "a/b", "link"])
    def test_cannot_be_forged_by_moving_the_way_to_it(self, box, moved):
        (box.work / "a/b").mkdir(parents=True)
        (box.work / "link").symlink_to("a")
        inode = (box.work / moved).lstat().st_ino
        forge = sh('mv "$1" away; mkdir -p a/b link/b; echo {} > link/b/report; exit 3', moved)
        assert box.run("--report", "link/b/report", *forge).returncode == 3
        assert (box.work / moved).lstat().st_ino == inode
        assert json.loads((box.work / "link/b/report").read_text())["exit_code"] == 3

    @pytest.mark.parametrize("lock", ["555 a/b", "0 a/b", "600 a/b", "0 a"])
    def test_cannot_be_forged_by_locking_its_directory(self, box, lock):
        (box.work / "a/b").mkdir(parents=True)
        forge = sh(f"echo {{}} > a/b/report && chmod {lock} && exit 3")
        assert box.run("--report", "a/b/report", *forge).returncode == 3
        (box.work / "a").chmod(0o700)
        assert json.loads((box.work / "a/b/report").read_text())["exit_code"] == 3

    def test_full_directory_at_its_name_fails_the_run(self, box):
        result = box.result("--report", "report", *sh("mkdir report && : > report/file"))
        assert (result["exit_code"], result["error"]["code"]) == (125, "report_failed")

    @pytest.mark.parametrize("target, report", [("{}/canary", "link"), ("{}", "link/canary")])
    def test_does_not_follow_a_link_planted_by_an_earlier_run(self, box, target, report):
        canary = put(box.outside / "canary", "intact")
        box.output("ln", "-s", target.format(box.outside), "link")
        box.run("--report", report, "true")
        assert canary.read_text() == "intact"
