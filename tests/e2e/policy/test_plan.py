"""`pinfold plan`: what a run would see, and why."""

import errno
import itertools
import json
import os

import pytest

from support.harness import failing, put, python, snapshot

KINDS = set("bind link file directory device tmpfs proc devpts pin mask cover".split())


@pytest.fixture
def flags(box):
    """A policy with a grant and a deny of each kind."""
    for name in ("outside/inner/file", "work/a/secret"):
        put(box.root / name)
    return [("--read", box.outside), ("--write", box.outside / "inner"), ("--deny", "a/secret")]


def by_path(plan):
    return {entry["path"]: (entry["kind"], entry["access"]) for entry in plan["entries"]}


def test_plan_lists_grants_masks_and_private_mounts(box, flags):
    plan = box.plan(*sum(flags, ()), "--cwd", "a", "--env", "NAME=value")
    assert (plan["version"], plan["workspace"]) == (1, str(box.work))
    assert plan["cwd"] == str(box.work / "a")
    assert {"NAME", "PATH", "HOME"} <= set(plan["environment"])
    expected = {
        box.work: ("bind", "write"), box.outside: ("bind", "read"),
        box.outside / "inner": ("bind", "write"), box.work / "a": ("pin", "write"),
        box.work / "a/secret": ("mask", "none"), "/usr": ("bind", "read"),
        "/tmp": ("tmpfs", "write"), box.home: ("tmpfs", "write"),
    }
    assert {path: by_path(plan).get(str(path)) for path in expected} == expected


def test_every_entry_says_why_it_is_there(box, flags, mode):
    for entry in box.plan(*mode, *sum(flags, ()))["entries"]:
        assert entry["kind"] in KINDS and entry["access"] in ("read", "write", "none")
        assert entry["reason"], entry


def test_parents_come_before_what_is_mounted_in_them(box, flags, mode):
    paths = [entry["path"] for entry in box.plan(*mode, *sum(flags, ()))["entries"]]
    assert not [pair for pair in itertools.combinations(paths, 2)
                if pair[0].startswith(pair[1] + "/")]


def test_order_of_flags_never_matters(box, flags):
    plans = [box.plan(*sum(order, ())) for order in itertools.permutations(flags)]
    assert plans == [plans[0]] * 6


@pytest.mark.parametrize("wide, narrow", [
    ("--read", "--read"), ("--write", "--write"), ("--write", "--read"),
])
def test_grant_that_a_wider_one_covers_is_dropped(box, wide, narrow):
    file = put(box.outside / "file")
    assert box.plan(wide, box.outside, narrow, file) == box.plan(wide, box.outside)


def test_run_sees_what_the_plan_says(box, flags, mode):
    words = (*mode, *sum(flags, ()))
    promised = {path: access for path, (kind, access) in by_path(box.plan(*words)).items()
                if kind in ("bind", "pin", "mask", "file", "tmpfs")}
    script = """
import os, sys
for path in sys.argv[1:]:
    if os.stat(path).st_mode & 0o777 == 0:
        print("none")
    else:
        print("read" if os.statvfs(path).f_flag & os.ST_RDONLY else "write")
"""
    assert dict(zip(promised, box.output(*words, *python(script, *promised)).split())) == promised


def test_table_has_a_row_with_the_reason_for_each_entry(box, flags):
    done = box.pinfold("plan", *sum(flags, ()))
    assert done.returncode == 0
    for entry in box.plan(*sum(flags, ()))["entries"]:
        assert [row for row in done.out.splitlines()
                if entry["path"] in row.split() and entry["reason"] in row], entry


def test_strange_names_corrupt_neither_table_nor_json(box):
    file = put(box.outside / os.fsdecode(b"odd\x1b[2J\n\xff"))
    table = box.pinfold("plan", "--read", file).out
    assert "odd" in table and "\x1b" not in table
    assert len(box.plan("--read", file)["entries"]) > len(box.plan()["entries"])


def test_planning_changes_nothing_and_needs_no_namespaces(box, flags):
    before = snapshot(box.root)
    via = [word for call in ("clone", "clone3", "unshare") for word in failing(call, errno.EPERM)]
    words = (*sum(flags, ()), "--deny", "missing")
    assert box.plan(*words, via=via, env={"ASAN_OPTIONS": "detect_leaks=0"}) == box.plan(*words)
    assert snapshot(box.root) == before


@pytest.mark.parametrize("words", ["--read missing", "--read /", "--deny .", "--credential UNSET"])
def test_plan_refuses_what_run_refuses(box, words):
    done = box.pinfold("plan", "--json", *words.split())
    assert (done.returncode, json.loads(done.out)["error"]) == (125, box.refusal(*words.split()))
