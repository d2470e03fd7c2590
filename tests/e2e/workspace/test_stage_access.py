"""Who can use a file after `apply`: its group, ACL and other attributes."""

import os
import shutil

import pytest

from support.harness import PINFOLD, put, sh
from support.stage import Stage, stage_fixture  # noqa: F401

pytestmark = pytest.mark.tools

OTHER = 54399
ATTRIBUTES = 'stat -c "%a %u %g" "$@"; getfacl -cn "$@"; getfattr -d "$@"'


@pytest.mark.parametrize("edit", ["echo new > file", "cp -p file copy; echo new > copy; "
                                  "chmod --reference file copy; mv copy file"])
def test_replaced_file_keeps_its_acl_and_attributes(stage, edit):
    stage.on_host("echo old > file; chmod 660 file")
    stage.run(edit)
    stage.on_host(f"setfacl -m g::-,u:{OTHER}:rw file; setfattr -n user.note -v kept file")
    before = stage.on_host(ATTRIBUTES, "file")
    assert "group::---" in before and "kept" in before
    stage.apply()
    assert stage.on_host("cat file;" + ATTRIBUTES, "file") == "new\n" + before


@pytest.mark.parametrize("script, path", [("echo new >> file", "file"), ("mv file moved", "moved")])
def test_acl_from_before_the_run_is_kept(stage, script, path):
    stage.on_host(f"echo old > file; chmod 600 file; setfacl -m u:{OTHER}:rw file")
    before = stage.on_host(ATTRIBUTES, "file")
    stage.run(script)
    assert stage.apply()["applied"]
    assert stage.on_host(ATTRIBUTES, path) == before


@pytest.mark.parametrize("script, path", [("echo new > dir/file", "dir/file"),
                                          ("mv dir/file dir/moved", "dir/moved")])
def test_old_file_does_not_inherit_its_directorys_acl(stage, script, path):
    stage.on_host("mkdir dir; echo old > dir/file; chmod 640 dir/file; "
                  f"setfacl -dm u:{OTHER}:rw dir")
    before = stage.on_host(ATTRIBUTES, "dir/file")
    stage.run(script)
    assert stage.apply()["applied"]
    assert stage.on_host(ATTRIBUTES, path) == before


def test_new_files_get_the_access_that_a_direct_run_gives(box, stage):
    direct = Stage(box, work=box.outside)
    script = ("mkdir new; touch file dir/file new/file; mkdir -m 700 own; touch own/file; "
              "setfacl -b file own own/file; setfacl -m g::-,u:$(id -u):rwx own own/file")
    for each in (stage, direct):
        each.on_host(f"setfacl -dm g::-,o::-,u:{OTHER}:rwx .; mkdir dir")
    stage.run(script)
    stage.apply()
    direct.on_host(script)
    paths = "file", "dir/file", "new", "new/file", "own", "own/file"
    assert stage.on_host(ATTRIBUTES, *paths) == direct.on_host(ATTRIBUTES, *paths)


@pytest.mark.root
def test_root_keeps_owner_and_group_but_no_capability(box, stage):
    file = put(box.work / "file")
    stage.run("echo new > file")
    os.chown(file, OTHER, OTHER)
    os.setxattr(file, "security.capability", b"\0\0\0\2" + bytes(16))
    stage.apply()
    assert (file.read_text(), file.stat().st_uid, file.stat().st_gid) == ("new\n", OTHER, OTHER)
    assert "security.capability" not in os.listxattr(file)


@pytest.mark.root
@pytest.mark.parametrize("is_member", [True, False])
def test_user_keeps_the_group_or_leaves_the_file_alone(box, stage, is_member):
    file, program = put(box.work / "file", "old\n"), shutil.copy(PINFOLD, box.root)
    file.chmod(0o640)
    for path in (box.root, box.work, box.home, file):
        os.chown(path, OTHER, OTHER)
    user = ("setpriv", f"--reuid={OTHER}", f"--regid={OTHER}",
            f"--groups={OTHER + 1}" if is_member else "--clear-groups", program)
    assert box.host(*user, "run", "--stage", stage.path, *sh("echo new > file")).returncode == 0
    os.chown(file, OTHER, OTHER + 1)
    done = box.host(*user, "apply", stage.path, "--force", "file")
    assert done.returncode == (0 if is_member else 125), done.err
    assert (file.read_text(), file.stat().st_gid) == ("new\n" if is_member else "old\n", OTHER + 1)
