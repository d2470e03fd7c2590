"""The workspace, the working directory, and paths granted for reading or writing."""

import itertools
import os
import stat

import pytest

from support.harness import LANDLOCK_ABI, PATIENCE, bwrap, put, sh, snapshot, unenforced
from support.processes import Stepper

CHANGES = [
    ("write", "file"), ("write", "new"), ("truncate", "file"), ("remove", "file"),
    ("rename", "file", "moved"), ("link", "file", "twin"), ("chmod", "file", "0777"),
]


@pytest.mark.parametrize("change", CHANGES, ids=" ".join)
def test_read_grant_cannot_be_changed_and_write_grant_can(box, change):
    put(box.outside / "file")
    before = snapshot(box.outside)
    enter = ["--cwd", box.outside]
    assert box.attempt(*change, flags=["--read", box.outside, *enter]) == "EROFS"
    assert snapshot(box.outside) == before
    assert box.attempt(*change, flags=["--write", box.outside, *enter]) == "ok"
    assert snapshot(box.outside) != before


@pytest.mark.parametrize("flag", ["--read", "--read-optional", "--write"])
def test_granted_file_appears_without_its_neighbours(any_box, flag):
    file = put(any_box.outside / "file", "content")
    put(any_box.outside / "neighbour")
    script = sh('ls -A "$1"; cat "$1/file"', any_box.outside)
    assert any_box.output(flag, file, *script) == "file\ncontent"


def test_single_file_can_be_granted_for_writing(any_box, mode):
    file = put(any_box.outside / "file", "")
    assert any_box.attempt("write", file, flags=[*mode, "--write", file]) == "ok"
    assert file.read_text() == "x"


def test_read_only_file_cannot_be_linked_into_the_workspace(box):
    file = put(box.outside / "file")
    assert box.attempt("link", file, "twin", flags=["--read", file]) == "EXDEV"
    assert box.attempt_unconfined("link", file, "twin") == "ok"


def test_files_move_between_directories_of_the_workspace(box):
    put(box.work / "a/file")
    (box.work / "b").mkdir()
    assert box.attempt("rename", "a/file", "b/file") == "ok"


def test_read_grant_cannot_be_remounted(box):
    assert box.attempt("remount", box.outside, flags=["--read", box.outside]) == "EPERM"


def test_path_granted_both_ways_is_writable_in_either_order(box):
    for flags in itertools.permutations([("--read", box.outside), ("--write", box.outside)]):
        assert box.attempt("write", box.outside / "new", flags=sum(flags, ())) == "ok"


def test_writable_path_inside_a_readable_one_is_writable_in_either_order(any_box):
    inner = put(any_box.outside / "inner/file").parent
    for flags in itertools.permutations([("--read", any_box.outside), ("--write", inner)]):
        assert any_box.attempt("write", inner / "new", flags=sum(flags, ())) == "ok"
        assert any_box.attempt("write", inner.parent / "new", flags=sum(flags, ())) == "EROFS"


def test_read_grant_inside_a_writable_one_takes_nothing_away(box):
    file = put(box.work / "file")
    assert box.attempt("write", file, flags=["--read", file]) == "ok"


def test_workspace_inside_a_read_grant_stays_writable(any_box):
    assert any_box.attempt("write", "new", flags=["--read", any_box.root]) == "ok"


def test_grant_does_not_cover_a_sibling_that_shares_its_prefix(box):
    sibling = put(box.root / "work-2/file")
    assert box.attempt("read", sibling) == "ENOENT"
    assert box.attempt("write", sibling, flags=["--read", sibling.parent]) == "EROFS"


@pytest.mark.parametrize("spelling", ["../home/file", "~/file", "{home}//./file", "~/../home/file"])
def test_paths_are_relative_to_the_caller_and_tilde_expands(box, spelling):
    file = put(box.home / "file", "content")
    workspace = put(box.outside / "deep/file").parent
    flags = ["--workspace", workspace, "--read", spelling.format(home=box.home)]
    assert box.output(*flags, "cat", file) == "content"


@pytest.mark.parametrize("name", [b"a b", b"a\nb", b"\xff\xfe", b"a,b:c=d\\040", b"-x", b"n" * 255],
                         ids=["space", "newline", "not-utf-8", "mount-syntax", "dash", "longest"])
def test_any_byte_may_occur_in_a_path(box, name):
    name = os.fsdecode(name)
    file, workspace = put(box.outside / name, "content"), box.work / name
    secret = put(workspace / name)
    flags = ["--workspace", workspace, "--read", file, "--deny", secret]
    assert box.run(*flags, "cat", file, secret).out == "content"


def test_thousands_of_grants_work_under_a_small_descriptor_limit(box):
    files = [put(box.outside / str(number), ".") for number in range(2001)][1:]
    via = ["/bin/sh", "-c", 'ulimit -S -n 256; exec "$@"', "sh"]
    script = sh('cat "$1"/* | wc -c; ulimit -S -n', box.outside)
    assert box.output(*box.policy(read=files), *script, via=via).split() == ["2000", "256"]


@pytest.mark.parametrize("flag", ["--read", "--write", "--workspace"])
def test_missing_path_is_refused_and_not_created(box, flag):
    missing = box.outside / "missing"
    error = box.refusal(flag, missing)
    assert error["code"] == "path_not_found" and str(missing) in error["message"]
    assert not missing.exists()


def test_optional_path_may_be_missing(box):
    missing = box.outside / "missing"
    assert box.attempt("read", missing, flags=["--read-optional", missing]) == "ENOENT"


def test_link_loop_is_refused(box):
    (box.outside / "loop").symlink_to("loop")
    assert box.refusal("--read", box.outside / "loop")["code"].startswith("path_")


@pytest.mark.unprivileged
def test_path_that_the_caller_cannot_reach_is_refused(box):
    file = put(box.outside / "file")
    box.outside.chmod(0)
    assert box.refusal("--read", file)["code"] == "path_inaccessible"


@pytest.mark.parametrize("flag", ["--read", "--read-optional", "--write", "--workspace"])
@pytest.mark.parametrize("spelling", ["/", "/usr/..", "../outside/link"])
def test_granting_the_root_is_refused(box, flag, spelling):
    (box.outside / "link").symlink_to("/")
    assert box.refusal(flag, spelling)["code"] == "root_grant_refused"


@pytest.mark.parametrize("flags", [
    "--read /proc", "--read /proc/sys", "--read /dev", "--write /dev/null", "--read /run",
    "--write /sys/kernel", "--deny /proc/cpuinfo", "--deny /dev/null",
])
def test_kernel_interfaces_cannot_be_granted(box, flags):
    assert box.refusal(*flags.split())["code"] == "path_not_grantable"


@pytest.mark.root
def test_device_node_is_neither_grantable_nor_usable_inside_a_grant(box):
    node = box.work / "null"
    os.mknod(node, stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)
    assert box.attempt("read", node) == "EACCES"
    assert box.attempt_unconfined("read", node) == "ok"
    assert box.refusal("--scratch", "--read", node)["code"] == "path_not_grantable"


@pytest.mark.tools
def test_mount_beneath_a_read_grant_is_read_only_too(box, mode):
    backing, point = put(box.root / "backing/file", "").parent, box.outside / "mounted"
    point.mkdir()
    via = bwrap("--dev-bind", backing, point)
    read, write = [*mode, "--read", box.outside], [*mode, "--write", box.outside]
    assert box.attempt("write", point / "file", flags=read, via=via) == "EROFS"
    assert box.attempt("write", point / "file", flags=write, via=via) == "ok"
    assert (backing / "file").read_text() == "x"


@pytest.mark.tools
def test_mount_that_the_host_makes_during_a_run_does_not_open_a_read_grant(box, landlock):
    backing = put(box.root / "backing/file", "").parent
    os.mkfifo(box.work / "go")
    host = """exec "$@" < go | {
        exec 3> go; read ready
        mount --bind ../backing ../outside && echo >&3
        exec cat 3>&-
    }"""
    via = ["unshare", "-Urm", "--propagation", "shared", "/bin/sh", "-c", host, "sh", *landlock]
    script = sh("echo ready; read go && echo mounted && echo x > ../outside/file")
    assert box.output("--read", box.outside, *script, via=via) == "mounted\n"
    assert (backing / "file").read_text() == ""
    assert box.host(*script, via=via).out == "mounted\n"
    assert (backing / "file").read_text() == "x\n"


@pytest.mark.tools
class TestProcInsideTheWorkspace:
    """As in a chroot. The mount exists only in a namespace of the test's own."""

    @pytest.fixture
    def via(self, box):
        put(box.work / "chroot/file")
        (box.work / "chroot/proc").mkdir()
        mount = 'mount --rbind /proc chroot/proc && exec "$@"'
        return ["unshare", "-Urm", "/bin/sh", "-c", mount, "sh"]

    def test_is_masked_and_its_neighbour_is_not(self, box, mode, via):
        assert box.attempt("read", "chroot/proc/version", flags=mode, via=via) == "EACCES"
        assert box.attempt("read", "chroot/file", flags=mode, via=via) == "ok"
        assert box.attempt_unconfined("read", "chroot/proc/version", via=via) == "ok"

    @pytest.mark.parametrize("path", ["chroot/proc", "chroot/proc/sys"])
    def test_cannot_be_granted(self, box, via, path):
        assert box.refusal("--read", path, via=via)["code"] == "path_not_grantable"


@pytest.mark.parametrize("place, exposed", [("outside", False), ("home/data", True)])
def test_fifo_in_a_read_grant_is_reported_exactly_if_it_can_be_written(box, landlock, place,
                                                                       exposed):
    fifo = put(box.root / place / "file").with_name("fifo")
    os.mkfifo(fifo)
    box.cleanup.callback(os.close, os.open(fifo, os.O_RDONLY | os.O_NONBLOCK))
    result = box.result("--read", fifo.parent, *sh('echo x > "$1"', fifo), via=landlock)
    exposed = exposed or bool(landlock) or LANDLOCK_ABI < 2
    assert (result["status"] == "ok", "host_fifos" in unenforced(result)) == (exposed, exposed)
    assert ("host_fifos" in result["enforced"]) != exposed


@pytest.mark.parametrize("flag, name, exposed", [
    ("--read", ".", True), ("--read", "file", False), ("--write", ".", False),
])
def test_under_tmp_only_a_read_tree_is_reported_for_fifos(tmp_box, flag, name, exposed):
    put(tmp_box.outside / "file")
    result = tmp_box.result(flag, tmp_box.outside / name, "true")
    assert result["status"] == "ok"
    assert ("host_fifos" in unenforced(result)) == (exposed or LANDLOCK_ABI < 2)


class TestWorkspace:
    @pytest.mark.parametrize("directory", ["/", "/tmp", "/usr", "/etc", "/usr/bin", "~", "~/.."])
    def test_unsuitable_current_directory_is_no_default(self, box, directory):
        error = box.refusal(cwd=directory.replace("~", str(box.home)))
        assert error["code"] == "workspace_refused"
        assert "--workspace" in error["hint"]

    def test_home_is_recognised_through_a_link(self, box):
        (box.outside / "link").symlink_to(box.home)
        error = box.refusal(cwd=box.home, env={"HOME": box.outside / "link"})
        assert error["code"] == "workspace_refused"

    def test_home_can_be_chosen_explicitly(self, box):
        box.output("--workspace", "~", *sh(": > made"))
        assert (box.home / "made").exists()

    def test_chosen_workspace_replaces_the_current_directory(self, box):
        assert box.output("--workspace", "../outside", "pwd") == f"{box.outside}\n"
        assert box.attempt("read", box.work, flags=["--workspace", box.outside]) == "ENOENT"

    def test_file_is_no_workspace(self, box):
        file = put(box.outside / "file")
        assert str(file) in box.refusal("--workspace", file)["message"]

    def test_scratch_is_empty_writable_and_vanishes(self, box, mode):
        put(box.work / "file")
        before = snapshot(box.root)
        script = sh("pwd; ls -A; : > made")
        for _ in range(2):
            assert box.output(*mode, "--scratch", *script) == "/run/pinfold/workspace\n"
        assert snapshot(box.root) == before

    def test_scratch_does_not_grant_the_current_directory(self, box):
        assert box.attempt("read", box.work, flags=["--scratch"]) == "ENOENT"
        assert box.attempt("write", "new", flags=["--scratch"], cwd="/") == "ok"

    def test_cwd_may_be_anywhere_inside_a_grant(self, box):
        inner = put(box.work / "inner/file").parent
        assert box.output("--cwd", "inner", *sh("pwd -P; echo $PWD")) == f"{inner}\n" * 2
        assert box.output("--cwd", box.outside, "--read", box.outside, "pwd") == f"{box.outside}\n"

    @pytest.mark.parametrize("cwd", ["../outside", "..", "link"])
    def test_cwd_outside_the_grants_is_refused(self, box, cwd):
        (box.work / "link").symlink_to(box.outside)
        assert box.refusal("--cwd", cwd)["code"] == "cwd_outside_grants"


class TestLinks:
    def test_grant_named_through_links_works_by_both_names(self, any_box):
        file = put(any_box.outside / "real/file", "content ")
        (any_box.outside / "hop").symlink_to("real")
        (any_box.root / "link").symlink_to(any_box.outside / "hop")
        named = any_box.root / "link/file"
        assert any_box.output("--read", named, "cat", named, file) == "content content "

    def test_workspace_may_be_named_through_a_link(self, box):
        (box.root / "link").symlink_to("outside")
        box.output("--workspace", box.root / "link", *sh(": > made"))
        assert (box.outside / "made").exists()

    @pytest.mark.parametrize("flag", ["--read", "--read-optional", "--write"])
    @pytest.mark.parametrize("target, named", [
        ("{outside}", "cache"), ("../outside", "cache"), ("..", "cache/outside"),
    ])
    def test_link_planted_by_one_run_cannot_redirect_the_next(self, box, flag, target, named):
        box.output("ln", "-s", target.format(outside=box.outside), "cache")
        assert box.refusal(flag, named)["code"] == "grant_escapes_staging"

    @pytest.mark.parametrize("link, target", [("out", ".."), ("a/out", "../.."), ("out", "{}")])
    def test_planted_link_to_a_parent_cannot_widen_a_write_grant(self, box, link, target):
        """The parent would be a writable tree too, and the link does not lead out of that one."""
        box.output(*sh('mkdir a && ln -s "$1" "$2"', target.format(box.root), link))
        assert box.refusal("--write", link)["code"] == "grant_escapes_staging"
        assert box.attempt("write", box.outside / "new", flags=["--write", box.root]) == "ok"

    def test_planted_link_is_caught_in_any_writable_tree_and_either_order(self, box):
        (box.outside / "link").symlink_to(box.home)
        grants = [("--write", box.outside), ("--read", box.outside / "link")]
        for flags in itertools.permutations(grants):
            assert box.refusal(*sum(flags, ()))["code"] == "grant_escapes_staging"

    def test_planted_link_is_caught_behind_a_trusted_one(self, box):
        (box.work / "cache").symlink_to(box.outside)
        (box.root / "trusted").symlink_to(box.work / "cache")
        assert box.refusal("--read", box.root / "trusted")["code"] == "grant_escapes_staging"

    def test_link_that_stays_inside_the_writable_tree_is_fine(self, box):
        put(box.work / "real/file", "content")
        (box.work / "link").symlink_to("real")
        assert box.output("--write", "link", "cat", "link/file") == "content"

    @pytest.mark.parametrize("swapped", ["a", "a/b"])
    def test_path_swapped_for_a_link_after_the_check_is_never_mounted(self, box, swapped):
        """The swap happens with the plan made and the sandbox not yet started."""
        granted = put(box.outside / "a/b/file", "granted").parent
        put(box.root / "secret/a/b/file", "secret")
        words = ("--read", granted, "cat", granted / "file")
        rehearsal = Stepper(box, *words)
        calls = rehearsal.step_past_first_fork()
        assert rehearsal.release().communicate(timeout=PATIENCE)[0] == b"granted"

        run = Stepper(box, *words)
        run.step(calls - 1)
        (box.outside / swapped).rename(box.outside / "away")
        (box.outside / swapped).symlink_to(box.root / "secret" / swapped)
        out, err = run.release().communicate(timeout=PATIENCE)
        assert out == b"granted" or (out == b"" and b"[path_changed]" in err), (out, err)

    def test_path_swapped_for_a_link_after_the_mount_gets_no_landlock_rule(self, box):
        granted = put(box.outside / "a/b/file").parent
        fifo = put(box.outside / "other/b/file").with_name("fifo")
        os.mkfifo(fifo)
        reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
        box.cleanup.callback(os.close, reader)
        run = Stepper(box, "--read", box.outside, "--write", granted, *sh('echo x > "$1"', fifo))
        with run.init_held_after_pivot():
            granted.parent.rename(box.outside / "away")
            granted.parent.symlink_to("other")
        run.process.communicate(timeout=PATIENCE)
        assert os.read(reader, 1) == (b"x" if LANDLOCK_ABI < 2 else b"")
