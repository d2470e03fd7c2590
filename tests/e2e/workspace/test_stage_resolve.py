"""Applying or discarding a part of a stage: conflicts, moves, and a disk that is full."""

import json
import random

import pytest

from support.harness import PINFOLD, bwrap, helper_source, sh, snapshot
from support.stage import Stage, contents, stage_fixture  # noqa: F401

START = "mkdir -p dir/sub; for f in file other dir/file dir/sub/file; do echo $f > $f; done"
LOOK = "find . -mindepth 1 -printf '%p %y %m\\n' | sort; grep -r . | sort"
# What the command does, what the host then does, and the path that settles it.
CONFLICTS = {
    "edited": ("echo s > file", "echo h > file", "file"),
    "removed-on-the-host": ("echo s > file", "rm file", "file"),
    "removed-in-the-stage": ("rm file", "echo h > file", "file"),
    "made": ("echo s > new", "mkdir new; echo h > new/file", "new"),
    "child-of-deleted": ("rm -r dir", "echo h > dir/sub/new", "dir"),
    "child-of-replaced": ("rm -r dir; mkdir dir", "echo h > dir/sub/file", "dir"),
    "parent-removed": ("echo s > dir/sub/file", "rm -r dir/sub", "dir/sub/file"),
    "parent-became-a-link": ("echo s > dir/sub/file", "rm -r dir/sub; ln -s ../../outside dir/sub",
                             "dir/sub"),
}


def in_conflict(stage, case):
    staged, direct, path = CONFLICTS[case]
    stage.on_host(START)
    seen = stage.run(f"{staged}; echo s > other; {LOOK}")
    stage.on_host(direct)
    assert stage.conflicts()
    return path, seen


@pytest.mark.parametrize("case", CONFLICTS)
def test_force_makes_the_stage_win(box, stage, case):
    path, seen = in_conflict(stage, case)
    stage.apply("--force", path)
    assert stage.changes() == {"other": "modified"}
    stage.apply()
    assert stage.on_host(LOOK) == seen and not contents(box.outside)


@pytest.mark.parametrize("case", CONFLICTS)
def test_discard_of_a_path_makes_the_host_win(box, stage, case):
    path, _ = in_conflict(stage, case)
    before = snapshot(box.work)
    stage.call("discard", path)
    assert stage.changes() == {"other": "modified"} and snapshot(box.work) == before
    stage.apply()
    assert stage.run(LOOK) == stage.on_host(LOOK)


@pytest.mark.parametrize("case", CONFLICTS)
def test_exclude_leaves_the_conflict_for_later(stage, case):
    path, _ = in_conflict(stage, case)
    conflicts = stage.conflicts()
    assert stage.names(stage.apply("--exclude", path)["applied"]) == {"other"}
    assert stage.conflicts() == conflicts


def test_force_reaches_no_further_than_its_paths(box, stage):
    stage.on_host(START)
    stage.run("echo s | tee file other dir/sub/file .envrc")
    stage.on_host("echo h | tee file other .envrc; rm -r dir/sub; echo h > dir/sub")
    assert stage.apply("--force", status=125)["error"]["code"] == "usage"
    assert stage.conflicts("--force", "dir/sub/file") == {"dir/sub"}
    assert stage.names(stage.apply("--force", "file", ".envrc")["held"]) == {".envrc"}
    assert stage.on_host("cat file other .envrc dir/sub") == "s\nh\nh\nh\n"


def test_excluded_file_keeps_its_deleted_directories(box, stage):
    stage.on_host(START)
    stage.run("rm -r dir file other")
    stage.apply("--exclude=dir/sub/file", "--exclude", "other")
    assert set(contents(box.work)) == {"other", "dir", "dir/sub", "dir/sub/file"}
    for words in (["--exclude"], ["--exclude="], ["--exclude", box.outside]):
        assert stage.apply(*words, status=125)["error"]["code"] == "usage"


@pytest.mark.parametrize("removal", ["rm -r dir", "rm -r dir; mkdir -p dir/sub"])
def test_discard_brings_one_file_of_a_deleted_tree_back(box, stage, removal):
    stage.on_host(START + "; echo x > dir/sub/twin")
    stage.run(removal)
    stage.call("discard", "dir/sub/file")
    assert stage.run("grep -r . dir") == "dir/sub/file:dir/sub/file\n"
    assert stage.names(stage.apply()["applied"]) == {"dir/file", "dir/sub/twin"}


def test_discard_below_a_directory_that_became_a_file_is_refused(stage):
    stage.on_host(START)
    stage.run("rm -r dir; echo s > dir")
    changes = stage.changes()
    assert "name that instead" in stage.call("discard", "dir/file", status=125).err
    assert stage.changes() == changes


@pytest.mark.parametrize("seed", range(8))
def test_discard_of_random_paths_drops_those_and_no_others(box, stage, seed):
    operations = helper_source("random_file_operations")
    stage.on_host('/usr/bin/python3 -c "$1" "$2" 80', operations, seed + 1000)
    stage.python(operations, seed, 40)
    before = stage.changes()
    path = random.Random(seed).choice([p for p in sorted(before) if "/" not in p])
    stage.call("discard", "--", path)
    assert stage.changes() == {p: kind for p, kind in before.items() if p.split("/")[0] != path}


@pytest.mark.parametrize("script", [
    "mv file .envrc",
    "mv file .npmrc",
    "mv file .envrc; echo more >> .envrc",
    "mv file .envrc; echo anew > file",
    "mv file .envrc; echo more >> .envrc; echo anew > file",
    "mv file .envrc; mv other file",
    "cp file .envrc; rm file",
    "mkdir .vscode; mv file .vscode/notes",
    "mv dir .claude",
    "mv dir/file .envrc; rm -r dir; echo anew > dir",
    "mv link .envrc",
    "mv 0 .envrc; for i in $(seq 12); do mv $i $((i - 1)); done",
])
def test_apply_and_discard_keep_a_file_that_was_moved_to_a_held_name(box, stage, script):
    stage.on_host(START + "; : > .npmrc; ln -s somewhere link; "
                  "for i in $(seq 0 12); do echo $i > $i; done")
    before = contents(box.work)
    stage.run(script + "; : > ordinary")
    assert "moved to a path that is not applied" in stage.call("apply").err
    stage.call("discard")
    after = contents(box.work)
    lost = [name for name, file in before.items() if file not in after.values()]
    assert "ordinary" in after and lost == (["dir/sub/file"] if "rm -r" in script else [])


def test_move_is_applied_whole_once_its_target_is(box, stage):
    stage.on_host(START)
    stage.run("mv file .envrc; mv other renamed; rm dir/file")
    outcome = stage.apply("--exclude", "renamed")
    assert stage.names(outcome["applied"]) == {"dir/file"}
    assert stage.names(outcome["held"]) == {".envrc", "file", "other"}
    stage.apply("--allow-protected")
    assert stage.on_host("ls -A; cat .envrc") == ".envrc\ndir\nrenamed\nfile\n"


def test_discard_of_a_moves_target_names_its_source(stage):
    stage.on_host(START)
    stage.run("mv file moved; rm other")
    assert stage.call("discard", "moved").err.endswith("discard it too, to keep it: file\n")


def test_discard_as_json_lists_the_source_of_a_move(stage):
    stage.on_host(START)
    stage.run("mv file moved; rm other")
    outcome = json.loads(stage.call("discard", "--json", "moved").out)
    assert stage.names(outcome["moved"]) == {"file"}
    assert json.loads(stage.call("discard", "--json").out) == {
        "version": 1, "moved": [], "error": None}


@pytest.mark.tools
@pytest.mark.parametrize("filler", ["the command", "the host"])
def test_apply_and_discard_work_when_the_stages_disk_is_full(box, filler):
    stage = Stage(box, "outside/stage")
    stage.on_host(START)
    script = """fill='cat /dev/zero > "$0"'
        "$1" run --stage "$2" -- sh -c "echo s > file; echo s > new; rm -r dir other; $3" ballast
        sh -c "$fill" "$2/../ballast"
        "$1" discard "$2" other && "$1" apply "$2" file && sh -c "$fill" "$2/../more"
        "$1" apply "$2" && "$1" diff "$2" && echo done"""
    inner = 'cat /dev/zero > "$0"' if filler == "the command" else ":"
    done = box.host(*sh(script, PINFOLD, stage.path, inner)[1:],
                    via=bwrap("--size", 2 ** 20, "--tmpfs", box.outside))
    assert "No space left on device" in done.err and done.out.endswith("changes\ndone\n"), done.err
    assert stage.on_host("cat file new other; test ! -e dir") == "s\ns\nother\n"
