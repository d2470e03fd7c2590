"""Staged and dry runs: what the command sees, what the host keeps, and the stage's directory."""

import errno
import os
import stat
import subprocess
import time

import pytest

from support.fault_injection import NO_LEAK_CHECK
from support.harness import FOREVER, PATIENCE, PINFOLD, bwrap, put, python, read_line, sh, snapshot
from support.stage import contents, stage_fixture  # noqa: F401

EDITS = "echo more >> kept; rm -r old; mkdir new; echo x > new/file"
EDITED = {"kept": "modified", "old": "deleted", "old/file": "deleted", "new": "added",
          "new/file": "added"}
DEEP = """
import os, sys
for _ in range(int(sys.argv[1])):
    os.mkdir(sys.argv[2])
    os.chdir(sys.argv[2])
    os.chmod("..", int(sys.argv[3], 8))
"""


def populate(box):
    put(box.work / "kept", "first\n")
    put(box.work / "old/file")


def listed(box, result):
    return {os.path.relpath(e["path"], box.work): e["change"] for e in result["changes"]}


def test_command_sees_its_writes_and_the_host_does_not(any_box, mode, landlock):
    populate(any_box)
    before = snapshot(any_box.work)
    result = any_box.result("--stage", "../stage", *mode, *sh(EDITS + "; cat kept; ls"),
                            via=landlock)
    assert result["stdout"] == "first\nmore\nkept\nnew\n"
    assert listed(any_box, result) == EDITED and "stage" in result["enforced"]
    assert snapshot(any_box.work) == before
    any_box.output(*mode, *sh(EDITS))
    assert snapshot(any_box.work) != before


def test_later_run_continues_the_stage_and_may_add_a_tree(box, stage):
    stage.run("echo 1 > file")
    stage.run('cat file > "$1/copy"', box.outside, flags=("--write", box.outside))
    assert stage.changes() == {"file": "added", "../outside/copy": "added"}
    stage.apply()
    assert (box.outside / "copy").read_text() == "1\n"


def test_dry_run_lists_the_changes_and_leaves_nothing(box):
    populate(box)
    before = snapshot(box.work)
    env = {"TMPDIR": box.outside}
    assert listed(box, box.result("--dry-run", *sh(EDITS + "; chmod 0 new"), env=env)) == EDITED
    assert "5 changes dropped" in box.run("--dry-run", *sh(EDITS), env=env).err
    assert snapshot(box.work) == before and not list(box.outside.iterdir())


def test_dry_run_passes_over_a_temporary_directory_that_is_writable(box):
    before = snapshot(box.work)
    result = box.result("--dry-run", *sh(": > file"), env={"TMPDIR": box.work})
    assert listed(box, result) == {"file": "added"} and snapshot(box.work) == before


def test_dry_run_of_a_killed_pinfold_vanishes(box):
    script = "mkdir d; chmod 0 d; echo up; for i in $(seq 20000); do : > $i; done; sleep $1"
    process = box.start("--dry-run", *sh(script, FOREVER), env={"TMPDIR": box.outside})
    assert read_line(process.stdout) == "up\n" and list(box.outside.iterdir())
    os.killpg(process.pid, 9)
    deadline = time.monotonic() + PATIENCE
    while list(box.outside.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_nothing_is_copied_up_front(box, stage):
    put(box.work / "large/file", "x" * 2 ** 22)
    stage.run("cat large/file > /dev/null; echo > large/small")
    assert sum(p.lstat().st_size for p in (stage.path / "upper-0").rglob("*")) < 2 ** 16


def test_file_that_is_written_back_unchanged_is_no_change(box, stage):
    put(box.work / "dir/file", "same\n")
    stage.run("echo same > dir/file; : > gone; rm gone")
    assert stage.changes() == {}
    put(box.work / "dir/file", "the host's\n")
    assert stage.changes() == {} and stage.apply()["applied"] == []
    assert stage.run("cat dir/file") == "the host's\n"


def test_top_of_a_tree_has_the_hosts_mode(box, stage):
    box.work.chmod(0o751)
    assert stage.run("stat -c %a .") == "751\n" and stage.changes() == {}
    stage.run("chmod 711 .")
    stage.apply()
    assert stat.S_IMODE(box.work.stat().st_mode) == 0o711


def test_masks_protections_and_nested_grants_hold(box, stage, mode):
    secret, fixed = put(box.work / "a/secret"), put(box.work / "b/fixed")
    inner = put(box.outside / "inner/file").parent
    script = """for attempt in 'cat a/secret' 'mv a c' 'rm b/fixed' 'mv b d' 'touch ../outside/x' \
        'touch ../outside/inner/x'; do $attempt > /dev/null 2>&1 && echo "$attempt"; done; :"""
    flags = (*mode, "--deny", secret, "--protect", fixed, "--read", box.outside, "--write", inner)
    before = snapshot(box.work), snapshot(box.outside)
    assert box.output("--stage", stage.path, *flags, *sh(script)) == "touch ../outside/inner/x\n"
    assert len(box.output("--dry-run", "--write", box.outside, *sh(script)).splitlines()) == 6
    assert (snapshot(box.work), snapshot(box.outside)) == before


def test_file_grant_is_staged_without_its_neighbours(box, stage):
    file, neighbour = put(box.root / "file", "old\n"), put(box.root / "neighbour")
    script = 'echo new >> "$1"; cat "$1"; test ! -e "$2"'
    assert stage.run(script, file, neighbour, flags=("--write", file)) == "old\nnew\n"
    assert file.read_text() == "old\n" and stage.changes() == {"../file": "modified"}
    stage.apply()
    assert file.read_text() == "old\nnew\n" and stage.changes() == {}


def test_command_cannot_forge_the_overlays_marks(box, stage):
    put(box.work / "dir/file")
    stage.python("""
import contextlib, os, stat
for attempt in (lambda: os.setxattr("dir", "user.overlay.opaque", b"y"),
                lambda: os.setxattr("dir", "user.overlay.redirect", b"/elsewhere"),
                lambda: os.mknod("whiteout", stat.S_IFCHR, 0)):
    with contextlib.suppress(OSError):
        attempt()
os.setxattr("dir/file", "user.note", b"allowed")
""")
    assert stage.changes() == {} and stage.run("ls dir") == "file\n"


def test_renaming_a_directory_of_the_host_gives_exdev(box, stage):
    put(box.work / "dir/file")
    script = "import os\ntry: os.rename('dir', 'moved')\nexcept OSError as e: print(e.errno)"
    assert stage.python(script) == f"{errno.EXDEV}\n"
    stage.run("mv dir moved")
    stage.apply()
    assert set(contents(box.work)) == {"moved", "moved/file"}


def test_killed_run_keeps_its_writes_and_its_start(box, stage):
    populate(box)
    process = box.start("--stage", stage.path, *sh(EDITS + "; echo up; sleep $1", FOREVER))
    assert read_line(process.stdout) == "up\n"
    others = [box.spawn(PINFOLD, verb, stage.path) for verb in ("diff", "apply", "discard")]
    assert box.refusal("--stage", stage.path)["code"] == "stage_busy"
    for other in others:
        assert b"[stage_busy]" in other.communicate(timeout=PATIENCE)[1]
        assert other.returncode == 125
    process.kill()
    process.wait()
    put(box.work / "kept", "the host's\n")
    assert stage.changes() == EDITED
    stage.run("true")
    assert stage.conflicts() == {"kept"}


def test_stage_is_private(box, stage):
    stage.path.mkdir(0o755)
    stage.run("true")
    assert stat.S_IMODE(stage.path.stat().st_mode) == 0o700
    stage.path.chmod(0o777)
    assert "others can write" in stage.call("apply", status=125).err


@pytest.mark.root
def test_stage_of_another_user_is_refused(box, stage):
    stage.run(": > file")
    os.chown(stage.path, 54321, 54321)
    assert "another user" in box.refusal("--stage", stage.path)["message"]
    assert "another user" in stage.call("apply", status=125).err


@pytest.mark.parametrize("name", ["file", "manifest", "trash"])
def test_directory_that_is_no_stage_is_left_alone(box, stage, name):
    put(stage.path / name)
    before = snapshot(stage.path)
    assert box.refusal("--stage", stage.path)["code"] == "stage_invalid"
    for subcommand in ("diff", "apply", "discard"):
        assert "is not a stage" in stage.call(subcommand, status=125).err
    assert snapshot(stage.path) == before


def test_discard_is_not_led_to_the_users_files_by_a_planted_manifest(box, stage):
    stage.run("true")
    put(box.work / "manifest", (stage.path / "manifest").read_text())
    put(box.work / "upper-case")
    before = snapshot(box.work)
    assert "upper-case, which is no part of a stage" in box.pinfold("discard", ".").err
    assert snapshot(box.work) == before


def test_stage_of_format_1_still_opens(box, stage):
    """This stage is spelled out as docs/stage.md describes it. Every release must take it."""
    work, lone = box.work, put(box.outside / "lone", "old")
    stage.on_host("mkdir dir; touch contested dir/hidden edited gone stale; chmod 755 . dir")
    stage.path.mkdir(0o700)
    stage.on_host('cd "$1"; mkdir -p upper-0/dir work-0 upper-1 work-1; echo new > upper-1/lone; '
                  "cd upper-0; chmod 755 . dir; mknod gone c 0 0; "
                  "echo new | tee .envrc added contested edited guarded stale", stage.path)
    os.setxattr(stage.path / "upper-0/dir", "user.overlay.opaque", b"y")

    def base(path, contested=0, agreed=(0, 0)):
        s = path.lstat() if path.exists() else None
        host = (s.st_mode, s.st_ino, s.st_nlink, s.st_size, s.st_mtime_ns,
                s.st_ctime_ns) if s else (0,) * 6
        return " ".join(map(str, ("base", *host, contested, *agreed, path)))

    stale = (stage.path / "upper-0/stale").stat()
    entries = [f"workspace {work}", f"tree {work}", f"file {lone}", f"protect {work}/guarded",
               f"unprotect {work}/.envrc", base(lone), base(work), base(work / ".envrc"),
               base(work / "added"), base(work / "contested", 1),
               *(base(work / name) for name in ("dir", "dir/hidden", "edited", "gone", "guarded")),
               base(work / "stale", agreed=(stale.st_ino, stale.st_ctime_ns))]
    put(stage.path / "manifest", "pinfold-stage 1\n255 0 1\n" + "\0".join([*entries, "end\n"]))
    put(work / ".pinfold-00000000000000ff")
    assert "+++ b/edited\n" in stage.call("diff", "--patch").out
    assert stage.conflicts() == {"contested"}
    stage.run("cat edited > later", flags=("--unprotect", ".envrc"))
    stage.on_host("echo new > contested")
    assert stage.names(stage.apply()["held"]) == {"guarded"}
    assert {name: data for name, (_, data) in contents(work).items()} == {
        "dir": None, "stale": b"",
        **dict.fromkeys((".envrc", "added", "contested", "edited", "later"), b"new\n")}
    assert lone.read_text() == "new\n"


def test_newer_or_damaged_stage_can_only_be_discarded(box, stage):
    stage.run(": > file")
    manifest = stage.path / "manifest"
    whole = manifest.read_bytes()
    manifest.write_bytes(whole.replace(b"stage 2\n", b"stage 3\n", 1))
    assert "format version 3" in box.refusal("--stage", stage.path)["message"]
    manifest.write_bytes(whole[:-4])
    assert "damaged" in stage.call("apply", status=125).err
    stage.call("discard")
    assert not stage.path.exists() and not contents(box.work)


def test_overlapping_places_are_refused(box, stage):
    assert box.refusal("--stage", "inside")["code"] == "stage_invalid"
    stage.run("true")
    inner = put(box.work / "inner/file").parent
    assert "overlaps" in box.refusal("--stage", stage.path, "--workspace", inner)["message"]


@pytest.mark.tools
@pytest.mark.parametrize("call", ["fsetxattr", "mknodat", "renameat2"])
def test_file_system_that_cannot_hold_an_overlay_is_refused(box, stage, call):
    via = ("strace", "-o", "/dev/null", "-e", f"inject={call}:error=EOPNOTSUPP")
    for flags in (("--stage", stage.path), ("--dry-run",)):
        assert box.refusal(*flags, via=via, env=NO_LEAK_CHECK)["code"] == "stage_unsupported"
    assert not stage.path.exists()


@pytest.mark.tools
def test_mount_below_a_writable_tree_is_refused(box):
    (box.work / "mount").mkdir()
    error = box.refusal("--dry-run", via=bwrap("--tmpfs", box.work / "mount"))
    assert error["code"] == "stage_unsupported" and "mounted below" in error["hint"]


def test_deep_tree_is_applied_with_few_descriptors(box, stage):
    box.cleanup.callback(subprocess.run, ["rm", "-rf", box.work], check=True)
    stage.python(DEEP, 300, "d", 700)
    stage.apply(via=sh('ulimit -n 32; exec "$@"')[1:])
    assert box.work.joinpath(*["d"] * 300).is_dir()


def test_overlong_path_is_an_error_and_can_be_discarded(box, stage):
    result = box.result("--stage", stage.path, *python(DEEP, 200, "d" * 100, 100))
    assert "more than 4095 bytes" in result["error"]["message"]
    assert "[stage_unsupported]" in stage.call("apply", status=125).err
    stage.call("discard", via=sh('ulimit -n 32; exec "$@"')[1:])
    assert not stage.path.exists() and not contents(box.work)


def test_discard_follows_no_link(box, stage):
    canary = put(box.outside / "canary")
    stage.run('mkdir d; ln -s "$1" d/link; chmod 0 d', box.outside)
    stage.call("discard")
    assert canary.exists() and not stage.path.exists()


@pytest.mark.parametrize("words", [("diff",), ("apply", "a", "--patch"), ("diff", "a", "b"),
                                   ("diff", "a", "--patch", "--frob")])
def test_bad_command_line_is_a_usage_error(box, words):
    done = box.pinfold(*words)
    assert done.returncode == 125 and "[usage]" in done.err
