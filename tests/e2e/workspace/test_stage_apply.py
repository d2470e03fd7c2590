"""`pinfold apply`: what reaches the host, what is held back, and conflicts."""

import os
import stat
import subprocess

import pytest

from support.harness import put, read_line, sh, snapshot
from support.stage import contents, stage_fixture  # noqa: F401

START = "mkdir -p dir/sub; echo 1 > file; echo 2 > dir/file; echo 3 > dir/sub/file"

# What the command does, what the host does meanwhile, and the paths that then conflict.
CONFLICTS = {
    "edited": ("echo s >> file", "echo h >> file", {"file"}),
    "edited-with-its-time-kept": ("echo s > file", "cp -p file ../t; echo h > file; "
                                  "touch -r ../t file", {"file"}),
    "chmod": ("echo s >> file", "chmod 600 file", {"file"}),
    "removed": ("echo s >> file", "rm file", {"file"}),
    "made": ("echo s > new; echo s > dir/new", "echo h > new; echo h > dir/new",
             {"new", "dir/new"}),
    "edited-and-deleted": ("rm file", "echo h >> file", {"file"}),
    "child-of-deleted": ("rm -r dir", "echo h > dir/sub/new", {"dir/sub/new"}),
    "child-of-replaced": ("rm -r dir; mkdir dir", "echo h >> dir/file; mkdir dir/new",
                          {"dir/file", "dir/new"}),
    "parent-became-a-link": ("echo s > dir/sub/new", "rm -r dir/sub; ln -s ../../outside dir/sub",
                             {"dir/sub/new"}),
    "parent-removed": ("echo s > dir/sub/new", "rm -r dir/sub", {"dir/sub/new"}),
    "parent-swapped": ("echo s >> dir/file", "mv dir ../away; mv dir2 dir", {"dir/file"}),
}


@pytest.mark.parametrize("when", ["during", "after", "between-runs"])
@pytest.mark.parametrize("case", CONFLICTS)
def test_change_on_the_host_stops_the_whole_apply(box, stage, case, when):
    staged, direct, expected = CONFLICTS[case]
    stage.on_host(START + "; mkdir dir2; echo 4 > dir2/file")
    process = box.start("--stage", stage.path, *sh(staged + "; : > bystander; echo up; cat"),
                        stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "up\n"
    if when == "during":
        stage.on_host(direct)
    process.stdin.close()
    assert process.wait() == 0
    if when != "during":
        stage.on_host(direct)
    if when == "between-runs":
        stage.run("true")
    before = snapshot(box.work), snapshot(box.outside)
    assert stage.conflicts() - {"dir/sub"} == expected
    assert (snapshot(box.work), snapshot(box.outside)) == before
    assert stage.names(stage.apply("bystander")["applied"]) == {"bystander"}


def test_old_tree_that_the_host_moves_into_a_deleted_directory_conflicts(box, stage):
    stage.on_host("mkdir dir old; : > old/file")
    stage.run("rmdir dir")
    stage.on_host("mv old dir; : > dir/old/brief; rm dir/old/brief")
    assert stage.conflicts() == {"dir/old", "dir/old/file"}


def test_conflicts_are_all_named(box, stage):
    stage.run("echo s > one; echo s > two")
    stage.on_host("echo h > one; echo h > two")
    err = stage.call("apply", status=125).err
    assert "conflict: one\n" in err and "conflict: two\n" in err and "[stage_conflict]" in err
    assert stage.call("diff").out == "modified one  (conflict)\nmodified two  (conflict)\n"


def test_other_and_equal_changes_on_the_host_are_no_conflict(box, stage):
    stage.on_host(START)
    stage.run("echo s > dir/new; echo same > file; rm dir/sub/file")
    stage.on_host("echo h > dir/file; : > dir/other; chmod 700 dir; echo same > file; "
                  "rm dir/sub/file")
    assert stage.names(stage.apply()["applied"]) == {"dir/new"}
    assert stage.on_host("cat dir/file dir/new; stat -c %a dir") == "h\ns\n700\n"


def test_paths_choose_what_is_applied_and_the_stage_goes_on(box, stage):
    stage.on_host(START)
    stage.run("mkdir -p new/deep; : > new/deep/one; : > new/two; rm -r dir; mkdir dir; "
              "echo s > dir/file; echo s > file")
    (box.root / "link").symlink_to(box.work)
    chosen = "new/deep/one", box.root / "link/dir/file", "./file"
    assert stage.names(stage.apply(*chosen)["applied"]) == {
        "new", "new/deep", "new/deep/one", "dir/file", "file"}
    assert stage.apply(*chosen)["applied"] == []
    assert stage.changes() == {"new/two": "added", "dir/sub": "deleted", "dir/sub/file": "deleted"}
    stage.on_host("echo h >> file")
    assert stage.run("echo t >> file; echo t >> dir/file; cat file; ls dir") == "s\nh\nt\nfile\n"
    stage.apply()
    assert set(contents(box.work)) == {"new", "new/deep", "new/deep/one", "new/two", "dir",
                                       "dir/file", "file"}
    before = snapshot(box.work)
    assert stage.apply()["applied"] == [] and snapshot(box.work) == before
    assert not list((stage.path / "upper-0").iterdir())
    assert stage.apply(box.outside, status=125)["error"]["code"] == "usage"


def test_unreadable_files_are_compared_and_applied(box, stage):
    stage.on_host("mkdir locked; echo old > locked/file; echo old > locked/gone; chmod 500 locked")
    stage.run("mkdir -p dark/darker; echo x > dark/darker/file; chmod 0 dark/darker/file "
              "dark/darker dark; chmod 700 locked; echo new > locked/file; rm locked/gone; "
              "chmod 500 locked")
    assert "+x\n" in stage.call("diff", "--patch").out
    stage.apply()
    assert stage.on_host("for p in dark dark/darker dark/darker/file; do stat -c %a $p; "
                         "chmod 700 $p; done; cat $p locked/*") == "0\n0\n0\nx\nnew\n"


def test_times_holes_and_hard_links_are_kept(box, stage):
    stage.on_host("echo same > touched; echo old > linked; ln linked twin")
    stage.run("mkdir dir; echo x > dir/file; ln dir/file hard; truncate -s 1T sparse; "
              "echo end >> sparse; echo 1 > linked; echo 2 > twin; "
              "touch -d @1000 dir/file dir touched")
    stage.apply()
    assert stage.on_host("stat -c %Y dir/file dir touched; tail -c 4 sparse; cat linked twin") == (
        "1000\n" * 3 + "end\n1\n2\n")
    assert (box.work / "sparse").stat().st_blocks < 1000
    assert (box.work / "hard").samefile(box.work / "dir/file")


def test_no_setid_bit_attribute_socket_or_device_is_made(box, stage):
    stage.python("""
import os, socket
open("file", "w").close()
os.setxattr("file", "user.note", b"x")
socket.socket(socket.AF_UNIX).bind("socket")
os.mkfifo("fifo")
""")
    (stage.path / "upper-0/file").chmod(0o6755)
    stage.apply()
    assert set(contents(box.work)) == {"file", "fifo"}
    assert stat.S_IMODE((box.work / "file").stat().st_mode) == 0o755
    assert "user.note" not in os.listxattr(box.work / "file")


def test_no_link_is_followed_on_either_side(box, stage):
    canary = put(box.outside / "canary")
    stage.on_host('ln -s "$1" was-link; ln -s "$2" was-dir-link; mkdir dir; : > dir/canary',
                  canary, box.outside)
    before = snapshot(box.outside)
    stage.run('rm -r was-link was-dir-link dir; echo x > was-link; mkdir was-dir-link; '
              'echo x > was-dir-link/canary; ln -s "$1" dir; ln -s "$1/canary" leak', box.outside)
    assert canary.read_text() not in stage.call("diff", "--patch").out
    stage.apply()
    assert snapshot(box.outside) == before
    assert (box.work / "dir").is_symlink() and not (box.work / "was-dir-link").is_symlink()


@pytest.mark.parametrize("script, held", [
    ("mkdir .git/hooks; : > .git/hooks/pre-commit", {".git/hooks", ".git/hooks/pre-commit"}),
    ("mkdir -p a/b/c/d; : > a/b/c/d/.envrc", {"a/b/c/d/.envrc"}),
    ("mkdir -p .config/git", {".config/git"}),
    ("mkdir a; echo gitdir: ../b > a/.git", {"a/.git"}),
    ("mkdir -p bare/objects bare/refs; : > bare/HEAD; : > bare/config", {"bare/config"}),
    (": > plain/HEAD; mkdir headed/objects", {"plain/HEAD", "headed/objects"}),
    ("mkdir .git/modules/a/objects; : > .git/modules/a/HEAD",
     {".git/modules/a/objects", ".git/modules/a/HEAD"}),
    ("cd deep/bare/objects; mkdir info objects; touch HEAD info/alternates; cd ../../..",
     {"deep/bare/objects/info/alternates"}),
    ("rm deep/er/est/.git; mkdir deep/er/est/.git", {"deep/er/est/.git"}),
    ("mkdir .GIT LATER; touch .GIT/Config .Envrc LATER/Named",
     {".GIT/Config", ".Envrc", "LATER/Named"}),
    ("mkdir -p build/.git; : > build/.git/config", {"build/.git/config"}),
    ("ln -s ../../plain .git/objects/info", {".git/objects/info"}),
    ("mkdir later; : > later/named", {"later/named"}),
    ("ln -s plain later", {"later"}),
    ("rm -r deep/er; : > deep/er", {"deep/er", "deep/er/est", "deep/er/est/.git"}),
    ("mkdir -p node_modules/a/.vscode .git/refs/heads/hooks; : > .git/refs/heads/config", set()),
    (": > .bashrc", set()),
])
def test_protected_paths_are_held_back_unless_asked_for(box, stage, script, held):
    stage.on_host("mkdir -p .git/objects .git/refs .git/modules/a/hooks plain/objects headed "
                  "deep/er/est deep/bare/objects; touch .git/HEAD .git/config plain/config "
                  "headed/HEAD headed/config deep/bare/HEAD deep/er/est/.git")
    before = contents(box.work)
    stage.run(script + "; : > ordinary",
              flags=("--protect", "later/named", "--unprotect", ".bashrc"))
    assert stage.names(stage.apply()["held"]) == held == set(stage.changes())
    after = contents(box.work)
    assert "ordinary" in after and all(before.get(name) == after.get(name) for name in held)
    assert stage.names(stage.apply("--allow-protected")["applied"]) == held
    assert stage.changes() == {}


def test_what_git_is_set_to_obey_is_held_back_though_the_host_lacks_it(box, stage):
    put(box.work / ".git/config", "[core]\nhooksPath = own\n[include]\npath = ../more\n")
    stage.on_host("mkdir .git/objects .git/refs; touch .git/HEAD")
    stage.run("mkdir own; touch own/pre-commit more ordinary")
    assert stage.names(stage.apply()["held"]) == {"own", "own/pre-commit", "more"}


def test_protected_file_gets_no_second_name(box, stage):
    stage.run("echo read > .envrc; ln .envrc plain; ln plain third")
    stage.apply("--allow-protected")
    box.output(*sh("echo unread > plain"))
    assert stage.on_host("cat .envrc third") == "read\nunread\n"


def test_lifting_every_protection_keeps_the_stage_readable(box, stage):
    stage.run(": > .envrc", flags=("--unprotect", "/"))
    assert stage.names(stage.apply()["applied"]) == {".envrc"}


def test_link_to_an_overlong_path_keeps_the_stage_readable(box, stage):
    for name, link in (("m", box.work / ".envrc"), ("n", box.root / "lifted")):
        link.symlink_to("/".join([name * 194] * 21))
    stage.run(": > file", flags=("--unprotect", box.root / "lifted"))
    assert stage.changes() == {"file": "added"}
