"""The comparison behind ./dev transparency, and its tables. The suites themselves are not run."""

import re
import sys

import pytest

from support.harness import PROJECT

sys.path.append(str(PROJECT / "tests"))

from transparency import compare, cpython, projects, report, sweep  # noqa: E402
from transparency.compare import Difference, Tally  # noqa: E402
from transparency.runs import Finished  # noqa: E402
from transparency.suite import Outcome  # noqa: E402

PASS = Outcome(True)


def tally(total, known=0, unexplained=0):
    names = ["host-name"] * known + [None] * unexplained
    return Tally({"sweep": total}, [Difference("sweep", "case", "", name) for name in names])


def test_only_what_passes_outside_can_differ():
    failed = Outcome(False, reason="EPERM")
    outside = {"same": PASS, "broken": PASS, "absent": PASS, "text": Outcome(True, "a\nb"),
               "never": failed, "better": failed}
    inside = {"same": PASS, "broken": failed, "text": Outcome(True, "a\nc"),
              "never": failed, "better": PASS}
    assert compare.differing(outside, inside) == {
        "broken": "EPERM", "absent": "not run, or skipped", "text": "-b\n+c"}


@pytest.mark.parametrize("configuration, counts, complaint", [
    ("default", tally(1000, known=1), None),
    ("default", tally(999, known=1), "99.89% is below the target of 99.9%"),
    ("landlock", tally(1000, known=10), None),
    ("landlock", tally(1000, known=11), "98.90% is below the target of 99%"),
    ("stage", tally(10_000, unexplained=1), "unexplained differences: 1"),
    ("stage", tally(0), "no case passes outside"),
])
def test_a_missed_target_or_an_unexplained_difference_fails(configuration, counts, complaint):
    assert compare.complaints(configuration, counts) == ([complaint] if complaint else [])


def test_a_known_difference_covers_only_its_own_configuration_suite_and_cases():
    table = [compare.Known("mounts", ["stage"], "sweep", "files/d?")]
    assert compare.known_as(table, "stage", "sweep", "files/df") == "mounts"
    assert compare.known_as(table, "default", "sweep", "files/df") is None
    assert compare.known_as(table, "stage", "git", "files/df") is None
    assert compare.known_as(table, "stage", "sweep", "files/dircolors") is None


def test_the_manual_has_a_row_for_each_known_difference_and_for_no_other():
    section = (PROJECT / "docs/transparency.md").read_text().split("## Known differences")[1]
    rows = re.findall(r"^\| `([a-z0-9-]+)` \|", section.split("\n## ")[0], re.M)
    assert rows and sorted(rows) == sorted({row.name for row in compare.read_known()})


def test_the_sweep_is_wide_and_each_job_runs_its_program():
    jobs = sweep.read_jobs().values()
    assert len({job.program for job in jobs}) == len(jobs) >= 300
    assert len({job.package.split(",")[0] for job in jobs}) >= 100
    assert [job for job in jobs if job.program not in re.split(r"[\s;/(){}'\"]", job.line)] == []


@pytest.mark.tools
def test_cpython_runner_reports_each_ending_and_what_a_crash_left(tmp_path, box):
    (tmp_path / "test").mkdir()
    for name in ("__init__", "support"):
        (tmp_path / f"test/{name}.py").touch()
    (tmp_path / "test/sample.py").write_text("""
import os, unittest
class T(unittest.TestCase):
    def test_1(self): print("not a record")
    def test_2(self): self.skipTest("no socket")
    def test_3(self):
        with self.subTest(): self.fail("in a subtest")
    def test_4(self): os._exit(0)
    def test_5(self): pass
""")
    done = box.host("env", f"PYTHONPATH={tmp_path}", sys.executable, "-B", cpython.RUNNER, "sample")
    outcomes, rest = cpython.read_records(Finished(done.returncode, done.out, done.err))
    assert [(case[-1], outcome.reason.strip().split("\n")[-1], outcome.passed)
            for case, outcome in outcomes.items()] == [
        ("1", "", True), ("2", "skipped: no socket", False),
        ("3", "AssertionError: in a subtest", False), ("4", "the runner ended: status 0", False)]
    assert rest == ["test.sample.T.test_5"]


def test_a_skip_in_tap_is_not_a_pass():
    text = "ok 1 - a\nnot ok 2 - b\n# why\nok 3 - c # SKIP no tty\nok 4 # skip d (missing X)\n"
    outcomes = projects.read_tap(Finished(1, text, ""))
    assert len(outcomes) == 4 and outcomes["b"].reason == "# why\n"
    assert [case for case, outcome in outcomes.items() if outcome.passed] == ["a"]


def test_output_from_the_sandbox_is_printed_escaped(capsys):
    report.print_details("é\x1b[2J\u202e", verbose=True)
    assert capsys.readouterr().out.strip() == "é\\x1b[2J\\u202e"
