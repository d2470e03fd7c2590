"""Stages under random operations and real tools, their patches, and applies that are cut short."""

import collections
import json
import os
import re
import signal
import tarfile
import time

import pytest

from support.fault_injection import NO_LEAK_CHECK
from support.harness import PATIENCE, PINFOLD, PYTHON, bwrap, helper_source, put, sh
from support.stage import Stage, as_git_sees, contents, stage_fixture  # noqa: F401

RANDOM_OPERATIONS = helper_source("random_file_operations")
GIT = "git -c user.name=test -c user.email=test@invalid -c gc.auto=0"

BEFORE = "mkdir dir gone; for f in file dir/file gone/file to-dir; do echo old > $f; done"
EVERY_KIND = """echo new > file; rm -r dir gone to-dir; echo new > dir; mkdir -m 750 to-dir
    echo new > to-dir/file; ln to-dir/file hard; ln -s file link"""
CHANGING_CALLS = ("write,copy_file_range,ftruncate,fchmod,utimensat,fsync,syncfs,linkat,symlinkat,"
                  "mkdirat,unlinkat,?renameat,renameat2")


def change_randomly(box, directory, seed, count):
    directory.mkdir(exist_ok=True)
    done = box.host(*PYTHON, "-c", RANDOM_OPERATIONS, seed, count, cwd=directory)
    assert done.returncode == 0, done.err


def randomly_changed(box, stage, seed):
    """The tree that the stage's operations give when they run directly."""
    direct = box.root / "direct"
    for directory in (box.work, direct):
        change_randomly(box, directory, seed + 1000, 80)
    for run in (seed, seed + 2000):
        change_randomly(box, direct, run, 25)
        stage.python(RANDOM_OPERATIONS, run, 25)
        if seed % 4 == 1:
            stage.apply("--", "nothing", *sorted(stage.changes())[::5])
    return contents(direct)


def git_apply(box, patch):
    done = box.host("git", "apply", input=patch, env={"GIT_CEILING_DIRECTORIES": box.root})
    assert done.returncode == 0, done.err


@pytest.mark.parametrize("seed", range(8))
def test_random_operations_staged_and_applied_equal_direct_ones(box, stage, seed):
    expected = randomly_changed(box, stage, seed)
    assert contents(box.work) != expected
    stage.apply()
    assert contents(box.work) == expected and stage.changes() == {}


@pytest.mark.tools
@pytest.mark.parametrize("seed", range(100, 116, 2))
def test_random_operations_as_a_patch_equal_direct_ones(box, stage, seed):
    expected = randomly_changed(box, stage, seed)
    done = stage.call("diff", "--patch")
    if "needs this empty directory removed" in done.err:
        stage.on_host("find . -mindepth 1 -type d -empty -delete")
    git_apply(box, done.stdout)
    assert as_git_sees(contents(box.work)) == as_git_sees(expected)


def test_patch_is_a_short_unified_diff(box, stage):
    stage.on_host("seq 40 > file")
    stage.run("sed -i -e 's/^2$/two/' -e '/^30$/d' file; chmod 755 file")
    patch = re.sub(r"index .*\n", "", stage.call("diff", "--patch").out)
    assert patch == ("diff --git a/file b/file\nold mode 100644\nnew mode 100755\n"
                     "--- a/file\n+++ b/file\n@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n"
                     "@@ -27,7 +27,6 @@\n 27\n 28\n 29\n-30\n 31\n 32\n 33\n")


@pytest.mark.tools
def test_patch_of_wholly_different_long_texts_applies(box, stage):
    stage.on_host("seq 50000 > file")
    expected = stage.run("seq 50000 | tac > file; cat file")
    git_apply(box, stage.call("diff", "--patch").stdout)
    assert (box.work / "file").read_text() == expected


@pytest.mark.tools
def test_names_and_contents_cannot_steer_a_terminal(box, stage):
    stage.python(r"""
import os
for n, bad in enumerate([b"\x1b[2J", b"\x9b", b"\xc2\x9b", b"\xe2\x80\xae", b"a\rb", b"\x08"]):
    open(bad, "wb").write(b"text\n")
    open(str(n), "wb").write(bad + b"\n")
    os.symlink(bad, f"link{n}")
    os.makedirs(b".git/hooks/" + bad)
""")
    for words in (("diff",), ("diff", "--json"), ("diff", "--patch"), ("apply", ".git")):
        done = stage.call(*words)
        assert re.fullmatch(rb"[ -~\n]+", done.stdout + done.stderr)
    git_apply(box, stage.call("diff", "--patch").stdout)
    assert all(name.startswith(".git/") for name in stage.changes())


def test_patch_names_what_it_leaves_out(box, stage):
    stage.run("mkfifo fifo; mkdir .git; : > .git/x; : > ../outside/x; : > .envrc",
              flags=("--write", box.outside))
    done = stage.call("diff", "--patch")
    assert re.findall("^diff .*", done.out, re.M) == ["diff --git a/.envrc b/.envrc"]
    for note in ("(special files): fifo", "(in .git): .git/x", "protected path: .envrc",
                 f"(outside the workspace): {box.outside}/x"):
        assert note in done.err
    stage.run("truncate -s 1T huge")
    done = stage.call("diff", "--patch", status=125)
    assert "too large for a patch" in done.err and not done.out


def test_diff_describes_both_sides(box, stage):
    stage.on_host("echo old > file; mkdir dir; chmod 644 file; chmod 755 dir")
    stage.run("chmod 600 file; rmdir dir; ln -s file dir")
    assert stage.call("diff").out == (
        "modified dir  (directory -> symlink)\nmodified file  (mode 0644 -> 0600)\n")
    assert stage.diff()[1] == {
        "path": str(box.work / "file"), "change": "modified", "protected": False, "conflict": False,
        "old": {"type": "file", "mode": "0644", "size": 4},
        "new": {"type": "file", "mode": "0600", "size": 4}}


@pytest.mark.tools
def test_git_commit(box, stage):
    stage.on_host(f"git init -q; mkdir dir; echo 1 > dir/file; git add .; {GIT} commit -qm one")
    stage.run(f"git mv dir/file moved; echo 2 > new; git add .; {GIT} commit -qm two; git gc -q")
    assert stage.on_host("git log --format=%s") == "one\n"
    assert stage.apply()["held"] == []
    assert stage.on_host("git fsck; git status -s; git log --format=%s") == "two\none\n"


@pytest.mark.tools
def test_new_repository_arrives_without_its_config_and_says_so(box, stage):
    stage.run(f"git init -q; echo 1 > file; git add .; {GIT} commit -qm one")
    err = stage.call("apply").err
    assert "held back: .git/config\n" in err and "`git init`" in err and "--allow-protected" in err
    assert stage.on_host("git log --format=%s") == "one\n"


@pytest.mark.tools
def test_npm_install_and_upgrade(box, stage):
    put(box.work / "package.json", "{}")
    for version in ("1.0.0", "2.0.0"):
        put(box.outside / "package.json", json.dumps({"name": "dep", "version": version}))
        with tarfile.open(box.work / f"{version}.tgz", "w:gz") as archive:
            archive.add(box.outside, "package")
        stage.run('npm install --offline --no-audit --no-fund "./$1.tgz"', version)
        stage.apply()
        assert version in (box.work / "node_modules/dep/package.json").read_text()
    assert set(contents(box.work / "node_modules")) == {
        "dep", "dep/package.json", ".package-lock.json"}


@pytest.mark.tools
def test_make_has_nothing_to_do_after_an_apply(box, stage):
    put(box.work / "Makefile", "a: z.o\n\tcc -o a z.o\nz.o: z.c\n")
    put(box.work / "z.c", "int main(void) { return 0; }\n")
    for script in ("make", "echo '/* same object */' >> z.c; make"):
        stage.run(script)
        stage.apply()
        stage.on_host("make -q; ./a")


def prepared(box, name):
    stage = Stage(box, f"stage-{name}", box.root / f"work-{name}")
    stage.work.mkdir()
    stage.on_host(BEFORE)
    stage.run(EVERY_KIND)
    return stage


def traced(stage, *options):
    return stage.call("apply", status=None, env=NO_LEAK_CHECK,
                      via=("strace", "-o", stage.box.root / "trace", *options))


@pytest.mark.tools
@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_apply_that_is_cut_short_at_any_call_is_finished_by_the_next(box, fault):
    whole = prepared(box, "whole")
    old = contents(whole.work)
    assert traced(whole, "-e", f"trace={CHANGING_CALLS}").returncode == 0
    new = contents(whole.work)
    calls = collections.Counter(re.findall(r"^(\w+)\(", (box.root / "trace").read_text(), re.M))
    assert calls.total() > 40
    for call, nth in ((call, n + 1) for call, count in calls.items() for n in range(count)):
        stage = prepared(box, f"{call}-{nth}")
        done = traced(stage, "-e", f"inject={call}:{fault}:when={nth}")
        now = contents(stage.work)
        assert done.returncode in (-9, 125) or now == new, (call, nth)
        for name in old.keys() | new.keys():
            assert now.get(name) in (old.get(name), new.get(name)), (call, nth, name)
        stage.apply()
        assert contents(stage.work) == new and stage.changes() == {}, (call, nth)


@pytest.mark.tools
def test_discard_removes_what_a_killed_apply_left(box):
    stage = prepared(box, "killed")
    traced(stage, "-e", "inject=renameat2:signal=KILL:when=1")
    assert list(stage.work.glob(".pinfold-*"))
    stage.call("discard")
    assert not list(stage.work.glob(".pinfold-*"))


@pytest.mark.tools
def test_write_on_the_host_while_its_replacement_is_copied_is_kept(box, stage):
    file = put(box.work / "file", "old")
    stage.run("echo staged > file")
    process = box.spawn(PINFOLD, "apply", stage.path, env=NO_LEAK_CHECK,
                        via=("strace", "-o", "/dev/null", "-e", "inject=linkat:signal=STOP"))
    deadline = time.monotonic() + PATIENCE
    while not list(box.work.glob(".pinfold-*")):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    file.write_text("the host's")
    while process.poll() is None:
        assert time.monotonic() < deadline
        os.killpg(process.pid, signal.SIGCONT)
        time.sleep(0.005)
    assert b"the host changed" in process.stderr.read()
    assert os.listdir(box.work) == ["file"] and file.read_text() == "the host's"


@pytest.mark.tools
@pytest.mark.x86_64
def test_apply_works_where_rename_takes_no_flags(box):
    plain, stage = prepared(box, "plain"), prepared(box, "no-flags")
    plain.apply()
    assert traced(stage, "-e", "inject=renameat2:error=EINVAL").returncode == 0
    assert contents(stage.work) == contents(plain.work)


@pytest.mark.tools
def test_full_disk_leaves_the_old_file_and_a_second_apply_finishes(box, stage):
    script = """echo old > file; head -c 600K /dev/zero > ballast
        "$1" run --stage "$2" -- sh -c 'echo x > early; head -c 600K /dev/zero > file'
        "$1" apply "$2"; ls -A; cat file; rm ballast; "$1" apply "$2"; wc -c < file"""
    done = box.host(*sh(script, PINFOLD, stage.path)[1:],
                    via=bwrap("--size", 2 ** 20, "--tmpfs", box.work, "--chdir", box.work))
    assert "No space left on device [apply_failed]" in done.err
    assert done.out == "ballast\nearly\nfile\nold\napplied 1 change\n614400\n"
