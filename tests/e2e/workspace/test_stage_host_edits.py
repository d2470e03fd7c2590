"""A stage beside a host that goes on working: what later runs see, and what is no conflict."""

import subprocess

import pytest

from support.harness import put, read_line, sh
from support.stage import contents, stage_fixture  # noqa: F401

START = "mkdir -p dir/sub; for f in file dir/file dir/sub/file; do echo old > $f; done"
# Ways to bring dir/file into the stage without changing it.
OPENINGS = {
    "opened": ": >> dir/file",
    "touched": "touch dir/file",
    "written-back": "echo old > dir/file",
    "saved-by-rename": "sed -i s/x/y/ dir/file",
    "moved-and-back": "mv dir/file away; mv away dir/file",
    "directory-made-anew": "cp -a dir copy; rm -r dir; mv copy dir",
}
HOST_EDITS = {
    "in-place": "echo new > dir/file",
    "by-rename": "sed -i s/old/new/ dir/file",
    "chmod": "chmod 600 dir/file; chmod 700 dir",
    "removed": "rm dir/file",
    "directory-removed": "rm -r dir",
    "now-a-directory": "rm dir/file; mkdir dir/file; echo new > dir/file/inner",
}
LOOK = "find . -mindepth 1 -printf '%p %y %m\\n' | sort; grep -r . | sort"


@pytest.mark.parametrize("edit", HOST_EDITS)
@pytest.mark.parametrize("opening", OPENINGS)
def test_later_run_sees_the_hosts_edit_of_a_file_that_was_not_changed(stage, opening, edit):
    stage.on_host(START)
    stage.run(OPENINGS[opening])
    assert (stage.path / "upper-0/dir/file").exists()
    stage.on_host(HOST_EDITS[edit])
    assert stage.run(LOOK) == stage.on_host(LOOK)
    assert stage.changes() == {}


def test_later_run_sees_the_hosts_edit_of_a_granted_file(box, stage):
    file = put(box.outside / "file", "old")
    stage.run(': >> "$1"', file, flags=("--write", file))
    file.write_text("new")
    assert stage.run('cat "$1"', file, flags=("--write", file)) == "new"


def test_change_that_was_undone_in_the_stage_gives_way_to_the_host(stage):
    stage.on_host(START)
    stage.run("echo staged > file")
    stage.run("echo old > file")
    stage.on_host("echo new > file")
    assert stage.run("echo more >> file; cat file") == "new\nmore\n"
    stage.apply()
    assert stage.on_host("cat file") == "new\nmore\n"


def test_real_changes_stay_beside_one_that_gives_way(stage):
    stage.on_host(START + "; echo old > gone")
    stage.run("rm -r gone dir; mkdir dir; echo old > dir/file; echo s > dir/new; echo s > file")
    stage.on_host("echo new | tee dir/file file gone")
    assert stage.run("grep -r . | sort") == "dir/file:new\ndir/new:s\nfile:s\n"
    assert stage.changes() == {"dir/new": "added", "dir/sub": "deleted", "dir/sub/file": "deleted",
                               "file": "modified", "gone": "deleted"}
    assert stage.conflicts() == {"file", "gone"}


@pytest.mark.parametrize("between_runs", [False, True])
@pytest.mark.parametrize("rewrite", [
    "touch file dir/file; touch -h link",
    "sed -i s/x/y/ file dir/file; ln -sfn file link",
    "echo other > file; echo old > file",
    "ln file ../twin",
    "cp -a dir ../copy; rm -r dir; mv ../copy dir",
])
def test_same_content_on_the_host_is_no_conflict(stage, rewrite, between_runs):
    stage.on_host(START + "; ln -s file link")
    stage.run("echo s > file; rm dir/file; echo s > dir/sub/file; ln -sfn dir link")
    stage.on_host(rewrite)
    if between_runs:
        stage.run("true")
    assert stage.names(stage.apply()["applied"]) == {"file", "dir/file", "dir/sub/file", "link"}
    assert stage.on_host("cat file link/sub/file") == "s\ns\n"


@pytest.mark.tools
def test_switching_branches_and_back_is_no_conflict(stage):
    commit = "git add .; git -c user.name=test -c user.email=test@invalid commit -qm message"
    stage.on_host(f"{START}; git init -qb main; {commit}; git switch -qc other; rm -r dir; "
                  f"echo other > file; {commit}; git switch -q main")
    stage.run("echo s | tee file dir/sub/file dir/new")
    stage.on_host("git switch -q other")
    assert "file" in stage.conflicts()
    stage.on_host("git switch -q main")
    assert stage.names(stage.apply()["applied"]) == {"file", "dir/sub/file", "dir/new"}


@pytest.mark.parametrize("staged", ["true", "echo s >> new"])
def test_new_file_that_the_host_makes_too_during_a_later_run_conflicts(box, stage, staged):
    stage.run("echo s > new")
    process = box.start("--stage", stage.path, *sh(staged + "; echo up; cat"),
                        stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "up\n"
    stage.on_host("echo h > new")
    process.stdin.close()
    assert process.wait() == 0
    assert stage.conflicts() == {"new"}


def test_moved_file_is_no_conflict_when_the_host_works_beside_it(box, stage):
    stage.on_host(START)
    stage.run("mv file moved; cp -a dir copy")
    process = box.start("--stage", stage.path, stdin=subprocess.PIPE, *sh(
        "echo s >> moved; rm -r dir copy/sub; mv copy dir; echo up; cat"))
    assert read_line(process.stdout) == "up\n"
    stage.on_host(": > beside")
    process.stdin.close()
    assert process.wait() == 0
    stage.apply()
    assert set(contents(box.work)) == {"beside", "moved", "dir", "dir/file"}
