"""The Landlock backend and files: grants, masks, attributes and the private directories."""

import contextlib
import os
import stat
from pathlib import Path
from subprocess import PIPE

import pytest

from support.harness import PATIENCE, helper_source, put, python, read_line, sh, snapshot, token
from support.processes import Stepper

pytestmark = pytest.mark.landlock_backend

ATTRIBUTES = helper_source("attributes")
OLD = 500 * 10**9


def test_only_the_grants_can_be_read_and_written(abi_box):
    paths = {name: put(abi_box.outside / name / "file") for name in ("read", "write", "ungranted")}
    paths.update(work=put(abi_box.work / "file"), home=put(abi_box.home / "file"))
    flags = ("--read", paths["read"].parent, "--write", paths["write"].parent)

    def allowed(attempt):
        outcomes = {name: abi_box.attempt(attempt, path, flags=flags)
                    for name, path in paths.items()}
        assert set(outcomes.values()) == {"ok", "EACCES"}
        return {name for name, outcome in outcomes.items() if outcome == "ok"}

    assert allowed("read") == {"read", "write", "work"}
    assert allowed("write") == {"write", "work"}
    assert {abi_box.attempt_unconfined("write", path) for path in paths.values()} == {"ok"}


def test_nothing_is_made_removed_moved_or_emptied_in_a_read_grant(abi_box):
    file, own = put(abi_box.outside / "file"), put(abi_box.work / "own")
    script = python("""
import os, sys
file, own = sys.argv[1:]
for attempt in (
    lambda: open(file + ".new", "w"), lambda: os.mkdir(file + ".directory"),
    lambda: os.symlink("x", file + ".link"), lambda: os.mkfifo(file + ".fifo"),
    lambda: os.open(file, os.O_RDONLY | os.O_TRUNC), lambda: os.open(file, 3 | os.O_TRUNC),
    lambda: os.link(file, "linked"), lambda: os.rename(file, "moved"),
    lambda: os.rename(own, file), lambda: os.remove(file),
):
    try:
        attempt()
        print("ok")
    except OSError:
        print("refused")
""", file, own)
    before = snapshot(abi_box.outside)
    assert abi_box.output("--read", abi_box.outside, *script).split() == 10 * ["refused"]
    assert snapshot(abi_box.outside) == before
    assert abi_box.host(*script).out.split() == 10 * ["ok"]


def test_link_in_the_workspace_leads_nowhere_new(box):
    (box.work / "link").symlink_to(put(box.outside / "file"))
    for attempt in ("read", "link"), ("write", "link"), ("chmod", "link", "0600"):
        assert box.attempt(*attempt) in ("EACCES", "EPERM")
        assert box.attempt_unconfined(*attempt) == "ok"


def test_file_moves_between_directories_from_abi_2_on(abi_box):
    put(abi_box.work / "from/file")
    assert abi_box.attempt("rename", "from/file", "file") == ("ok" if abi_box.abi > 1 else "EXDEV")


def test_passed_file_cannot_be_reopened_for_writing(abi_box):
    with put(abi_box.outside / "file").open() as file:
        assert abi_box.attempt("read", "/dev/stdin", stdin=file) == "ok"
        assert abi_box.attempt("write", "/dev/stdin", stdin=file) == "EACCES"
        assert abi_box.attempt("fchmod", "/dev/stdin", "0600", stdin=file) == "EPERM"
        assert abi_box.attempt_unconfined("write", "/dev/stdin", stdin=file) == "ok"


class TestMasks:
    def test_deny_in_a_read_grant_spares_the_neighbours(self, abi_box):
        file, below, *neighbours = (put(abi_box.outside / name)
                                    for name in ("a/secret", "b/secrets/x", "a/y", "b/z", "c/d/e"))
        grant = ("--read", abi_box.outside)
        flags = (*grant, "--deny", file, "--deny", below.parent)
        for path in file, below, below.parent:
            assert abi_box.attempt("read", path, flags=flags) == "EACCES"
        for path in *neighbours, file.parent:
            assert abi_box.attempt("read", path, flags=flags) == "ok"
        assert abi_box.attempt("read", below, flags=grant) == "ok"

    def test_directory_above_a_masked_directory_cannot_be_listed(self, box):
        secrets = put(box.outside / "secrets/x").parent
        grant = ("--read", box.outside)
        assert box.attempt("read", box.outside, flags=grant) == "ok"
        assert box.attempt("read", box.outside, flags=(*grant, "--deny", secrets)) == "EACCES"

    def test_neighbour_may_go_between_the_plan_and_the_start(self, box):
        secret, passing = put(box.outside / "secret"), put(box.outside / "passing")
        box.host_prefix = ()
        run = Stepper(box, "--read", box.outside, "--deny", secret, "echo", "ran")
        with run.first_child_held():
            passing.unlink()
        assert run.release().communicate(timeout=PATIENCE) == (b"ran\n", b"")

    def test_plan_shows_the_split(self, box):
        secret, other = put(box.outside / "secret"), put(box.outside / "other")
        plan = box.plan("--read", box.outside, "--deny", secret)
        kinds = {Path(entry["path"]): entry["kind"] for entry in plan["entries"]}
        assert plan["backend"] == "landlock"
        assert [kinds[path] for path in (box.outside, secret, other)] == ["listing", "mask", "bind"]

    def test_read_host_masks_secrets_and_grants_no_writing(self, box):
        flags = ["--read-host"]
        for path in put(box.home / "notes"), put(box.outside / "file"):
            assert box.attempt("read", path, flags=flags) == "ok"
            assert box.attempt("write", path, flags=flags) == "EACCES"
        for path in put(box.home / ".ssh/id_ed25519"), put(box.home / ".netrc"):
            assert box.attempt("read", path, flags=flags) == "EACCES"
            assert box.attempt_unconfined("read", path) == "ok"


class TestAttributes:
    @staticmethod
    def fill(box, directory):
        for name in box.host(*python(ATTRIBUTES)).out.split():
            file, link = put(directory / name, "content"), directory / f"{name}.link"
            link.symlink_to(name)
            with contextlib.suppress(OSError):  # tmpfs has none before Linux 6.6
                os.setxattr(file, "user.old", b"value")
            for path in file, link:
                os.utime(path, ns=(OLD, OLD), follow_symlinks=False)
        return directory

    @staticmethod
    def state(directory):
        def describe(path):
            status = path.lstat()
            names = [] if path.is_symlink() else os.listxattr(path)
            return (status.st_mode, status.st_size, min(status.st_mtime_ns, 10 * OLD),
                    {name: os.getxattr(path, name) for name in names})

        return {path.name: describe(path) for path in directory.iterdir()}

    def test_each_call_does_in_a_writable_grant_what_it_does_unconfined(self, abi_box):
        inside, outside = self.fill(abi_box, abi_box.work), self.fill(abi_box, abi_box.outside)
        before = self.state(inside)
        expected = abi_box.host(*python(ATTRIBUTES, outside)).out
        assert {line.split()[1] for line in expected.splitlines() if "xattr" not in line} == {"ok"}
        assert abi_box.output(*python(ATTRIBUTES, inside)) == expected
        assert self.state(inside) == self.state(outside) != before

    def test_each_call_is_refused_elsewhere(self, abi_box):
        directories = [self.fill(abi_box, abi_box.outside / name) for name in ("read", "ungranted")]
        before = snapshot(abi_box.outside)
        lines = abi_box.output("--read", directories[0], *python(ATTRIBUTES, *directories))
        outcomes = {word for line in lines.splitlines() for word in line.split()[1:]}
        assert outcomes == {"EPERM", "EACCES"}, lines
        assert snapshot(abi_box.outside) == before

    def test_way_out_by_dot_dot_is_refused(self, box):
        put(box.outside / "file")
        assert box.attempt("chmod", "../outside/file", "0600") == "EPERM"
        assert box.attempt("chmod", "..", "0700") == "EPERM"
        assert box.attempt_unconfined("chmod", "../outside/file", "0600") == "ok"

    def test_setuid_bit_is_refused(self, box):
        file = put(box.work / "file")
        assert box.attempt("chmod", file, "04755") == "EPERM"
        assert not file.stat().st_mode & stat.S_ISUID
        assert box.attempt_unconfined("chmod", file, "04755") == "ok"

    def test_errors_are_the_kernels(self, box):
        put(box.work / "file")
        (box.work / "loop").symlink_to("loop")
        for attempt in (*(("chmod", path, "0600") for path in ("missing", "file/", "loop", "")),
                        ("truncate", ".")):
            assert box.attempt(*attempt) == box.attempt_unconfined(*attempt) != "ok"

    def test_truncate_obeys_the_file_size_limit(self, box):
        file = put(box.work / "file", "")
        grow = python("import os; os.truncate('file', 1 << 20)")
        assert "File too large" in box.run("--max-file-size", "1K", *grow).err
        assert file.stat().st_size == 0
        box.output(*grow)
        assert file.stat().st_size == 1 << 20


class TestPrivateDirectories:
    """LandlockBox checks after each run that nothing is left."""

    def test_are_fresh_writable_and_the_callers_alone(self, abi_box):
        process = abi_box.start("--scratch", *python("""
import os
paths = os.environ["HOME"], os.environ["TMPDIR"], os.getcwd()
for path in paths:
    assert not os.listdir(path)
    open(path + "/file", "w").close()
    os.chmod(path + "/file", 0o400)
print(*paths, flush=True)
input()
"""), stdin=PIPE)
        paths = {*map(Path, read_line(process.stdout).split())}
        top, = abi_box.tmp.iterdir()
        assert len(paths) == 3 and {path.parent for path in paths} == {top}
        assert stat.S_IMODE(top.stat().st_mode) == 0o700
        process.communicate(b"\n")
        assert process.returncode == 0 and not top.exists()

    def test_are_removed_whatever_they_hold_and_no_link_is_followed(self, box):
        put(box.outside / "kept")
        before = snapshot(box.outside)
        box.output(*python("""
import os, sys
os.chdir(os.environ["TMPDIR"])
os.symlink(sys.argv[1], "link")
for depth in range(300):
    os.mkdir(20 * "d")
    os.mkfifo("fifo", 0)
    os.chdir(20 * "d")
    if depth < 100:
        os.chmod("..", 0)
os.chmod(os.environ["HOME"], 0)
""", box.outside))
        assert snapshot(box.outside) == before

    def test_another_runs_are_closed(self, box, mode):
        del box.env["TMPDIR"]
        other = box.start(*sh('echo "$TMPDIR"; read line'), stdin=PIPE)
        file = put(Path(read_line(other.stdout).strip(), "file"))
        assert box.attempt("read", file, flags=mode) == "EACCES"
        assert box.attempt_unconfined("read", file) == "ok"
        other.communicate(b"\n")

    @pytest.mark.parametrize("shared", ["/tmp", "/dev/shm"])
    def test_shared_directory_is_not_granted(self, box, shared):
        path = Path(shared, f"pinfold-{token()}")
        box.cleanup.callback(path.unlink, missing_ok=True)
        assert box.attempt("write", path) == "EACCES"
        assert box.attempt_unconfined("write", path) == "ok"

    def test_unwritable_place_is_named(self, box):
        box.tmp.chmod(0o500)
        error = box.refusal()
        assert error["code"] == "setup_failed" and "TMPDIR" in error["hint"]


def test_tmpfile_works_although_it_ignores_tmpdir(box):
    script = "import ctypes; print(ctypes.CDLL(None).tmpfile() != 0)"
    assert box.output(*python(script)) == "True\n"
