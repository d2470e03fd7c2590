"""A copy of a stage is whole, or it is refused."""

import pytest

from support.harness import FOREVER, read_line, sh, snapshot
from support.stage import Stage, stage_fixture  # noqa: F401

pytestmark = pytest.mark.tools

START = "mkdir dir; echo old | tee file gone dir/old"
# Each has one thing that some way of copying loses.
CHANGES = {
    "deletion": "rm gone",
    "replaced-directory": "rm -r dir; mkdir dir; : > dir/new",
    "mode": "mkdir new; : > new/file; chmod 666 new/file",
    "time": "echo new > file; touch -d @1000 file",
    "hard-link": "echo new > one; ln one two",
}
WHOLE = {
    "cp -a": 'cp -a "$1" "$2"',
    "tar --xattrs": 'mkdir "$2"; tar -C "$1" --xattrs -c . | tar -C "$2" --xattrs -px',
    "rsync -aHX": 'rsync -aHX --super "$1/" "$2"',
}
CARELESS = {
    "cp -r": 'cp -r "$1" "$2"',
    "tar": 'mkdir "$2"; tar -C "$1" -c . | tar -C "$2" -x',
    "rsync -a": 'rsync -a "$1/" "$2"',
    "rsync -r": 'rsync -r "$1/" "$2"',
}
LOOK = "find . -type f -printf '%p %m %n %s %Ts\\n' | sort"


def copied(stage, how):
    copy = Stage(stage.box, "copy")
    stage.on_host("umask 022; " + how, stage.path, copy.path)
    return copy


def assert_refused(box, copy):
    before = snapshot(box.work)
    assert box.refusal("--stage", copy.path)["code"] == "stage_invalid"
    for words in (["diff"], ["diff", "--patch"], ["apply"], ["discard", "file"]):
        done = copy.call(*words, status=125)
        assert "is a copy" in done.err and not done.out
    copy.call("discard")
    assert snapshot(box.work) == before


@pytest.mark.parametrize("how", WHOLE)
def test_careful_copy_is_the_same_stage(stage, how):
    stage.on_host(START)
    seen = stage.run("; ".join([*CHANGES.values(), LOOK]))
    copy = copied(stage, WHOLE[how])
    assert copy.diff() == stage.diff() and copy.run(LOOK) == seen
    copy.apply()
    assert stage.on_host(LOOK) == seen


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("how", CARELESS)
def test_careless_copy_is_whole_or_refused(box, stage, how, change):
    stage.on_host(START)
    seen = stage.run(f"{CHANGES[change]}; {LOOK}")
    copy = copied(stage, CARELESS[how])
    if copy.call("diff", status=None).returncode != 0:
        assert_refused(box, copy)
        return
    copy.apply()
    assert stage.on_host(LOOK) == seen


@pytest.mark.parametrize("damage", ["rm new/file", "truncate -s 0 one", "rm gone", ": > extra",
                                    "setfattr -x user.overlay.opaque dir"])
def test_copy_that_was_cut_short_or_mixed_with_another_is_refused(box, stage, damage):
    stage.on_host(START)
    stage.run("; ".join(CHANGES.values()))
    assert_refused(box, copied(stage, f'{WHOLE["cp -a"]}; cd "$2/upper-0" && {damage}'))


def test_copy_is_whole_after_a_partial_apply_or_discard(stage):
    stage.on_host(START)
    stage.run("; ".join(CHANGES.values()))
    for words in (("apply", "file", "one"), ("discard", "dir/old")):
        stage.call(*words)
        copy = copied(stage, WHOLE["cp -a"])
        assert copy.diff() == stage.diff() != []
        copy.call("discard")


def test_copy_of_an_unfinished_run_is_refused(box, stage):
    process = box.start("--stage", stage.path, *sh(": > file; echo up; sleep $1", FOREVER))
    assert read_line(process.stdout) == "up\n"
    # The overlay's work directory cannot be read while it is in use.
    assert_refused(box, copied(stage, WHOLE["cp -a"] + " || true"))


def test_moved_stage_is_no_copy(box, stage):
    stage.run(": > file")
    (stage.path / "upper-0/file").write_text("edited by hand")
    assert copied(stage, 'mv "$1" "$2"').changes() == {"file": "added"}


def as_version_1(stage):
    """Without the numbers that version 2 added. The stage has no new files, which had records."""
    manifest = stage.path / "manifest"
    _, header, body = manifest.read_text().split("\n", 2)
    entries = [entry.split(" ") for entry in body.split("\0")]
    for words in entries:
        del words[{"tree": slice(1, 3), "base": slice(10, 12)}.get(words[0], slice(0))]
    manifest.write_text(f"pinfold-stage 1\n{header}\n" + "\0".join(map(" ".join, entries)))


def test_copy_of_a_version_1_stage_is_refused_if_it_lost_a_deletion(box, stage):
    stage.on_host(START)
    stage.run("rm -r dir; mkdir dir")
    as_version_1(stage)
    assert_refused(box, copied(stage, CARELESS["cp -r"]))
    assert copied(stage, WHOLE["cp -a"]).changes() == {"dir/old": "deleted"}


def test_version_1_stage_becomes_version_2_when_it_is_written(stage):
    stage.on_host(START)
    stage.run("rm gone; echo new > file; : >> dir/old")
    as_version_1(stage)
    stage.on_host("echo new > dir/old")
    assert stage.changes() == {"gone": "deleted", "file": "modified"}
    assert (stage.path / "manifest").read_text().startswith("pinfold-stage 1\n")
    assert stage.run("cat dir/old") == "new\n"
    assert (stage.path / "manifest").read_text().startswith("pinfold-stage 2\n")
    assert stage.names(copied(stage, WHOLE["cp -a"]).apply()["applied"]) == {"gone", "file"}
