"""--user: root runs the command as another identity of the host."""

import os
import pwd
import shutil
from pathlib import Path

import pytest

from support.harness import FOREVER, PATIENCE, PINFOLD, put, python, read_line, sh
from support.processes import Watch, descendants, no_orphan_survives, status_fields

UID, GID = 54400, 54401
OTHER = ("--user", f"{UID}:{GID}")
BACKENDS = ["namespace", pytest.param("landlock", marks=pytest.mark.has_landlock)]


@pytest.fixture
def user_box(box):
    """A box that the other user can enter, with a workspace that it owns."""
    for directory in (box.root, box.outside):
        directory.chmod(0o755)
    os.chown(box.work, UID, GID)
    return box


@pytest.mark.root
def test_the_host_sees_that_identity_and_no_group_of_roots(user_box, pid_mode):
    process = user_box.start(*OTHER, *pid_mode, *sh(f": > made; echo ready; exec sleep {FOREVER}"),
                             extra_groups=[0, 54402])
    assert read_line(process.stdout) == "ready\n"
    init, command = descendants(process.pid)
    for pid in (init, command):
        status = status_fields(Path(f"/proc/{pid}/status").read_text())
        assert (status["Uid"].split(), status["Gid"].split()) == ([str(UID)] * 4, [str(GID)] * 4)
        assert status["Groups"] == ""
    made = (user_box.work / "made").stat()
    assert (made.st_uid, made.st_gid) == (UID, GID)


@pytest.mark.root
def test_a_granted_file_of_roots_stays_unreadable(user_box):
    secret = put(user_box.outside / "secret")
    secret.chmod(0o640)
    read = ("--scratch", "--read", user_box.outside, "cat", secret)
    assert user_box.output(*read) == secret.read_text()
    done = user_box.run(*OTHER, *read, extra_groups=[0])
    assert done.returncode == 1 and "Permission denied" in done.err


@pytest.mark.root
def test_a_grant_that_the_user_cannot_reach_is_refused(user_box):
    hidden = put(user_box.outside / "private/file")
    hidden.parent.chmod(0o700)
    assert user_box.refusal(*OTHER, "--read", hidden)["code"] == "path_inaccessible"


@pytest.mark.root
def test_a_name_brings_its_group_and_a_bare_number_is_both(user_box):
    account = next(entry for entry in pwd.getpwall() if entry.pw_uid != 0)
    ids = ("--scratch", *sh("echo $(id -u) $(id -g)"))
    expected = f"{account.pw_uid} {account.pw_gid}\n"
    assert user_box.output("--user", account.pw_name, *ids) == expected
    assert user_box.output("--user", UID, *ids) == f"{UID} {UID}\n"


@pytest.mark.root
def test_private_directories_and_captured_streams_are_the_users(user_box):
    result = user_box.result(*OTHER, *sh(': > /tmp/a && : > "$HOME/a" && echo out > /dev/stdout'))
    assert (result["status"], result["stdout"]) == ("ok", "out\n")


@pytest.mark.root
def test_the_tree_dies_with_pinfold(user_box):
    with no_orphan_survives():
        process = user_box.start(*OTHER, *sh(f"echo ready; sleep {FOREVER}"))
        assert read_line(process.stdout) == "ready\n"
        process.kill()
        process.wait()


@pytest.mark.root
def test_a_parent_death_signal_of_the_callers_still_ends_the_run(user_box):
    via = ("/bin/sh", "-c", 'setpriv --pdeathsig KILL "$@" & wait', "sh")
    with no_orphan_survives():
        parent = user_box.start(*OTHER, *sh(f"echo ready; exec sleep {FOREVER}"), via=via)
        assert read_line(parent.stdout) == "ready\n"
        with Watch(descendants(parent.pid)) as watch:
            parent.kill()
            parent.wait()
            assert not watch.alive(PATIENCE)


@pytest.mark.root
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("change, uid, gid", [
    (("--ruid", UID), 0, 0), (("--rgid", GID), 0, 0), (("--euid", UID, "--egid", GID), UID, GID),
], ids=["real-user", "real-group", "effective"])
def test_the_callers_real_ids_do_not_reach_the_command(user_box, backend, change, uid, gid):
    program = shutil.copy(PINFOLD, user_box.outside)
    done = user_box.host("setpriv", "--clear-groups", *change, program, "run", "--backend", backend,
                         "--no-children", "--scratch", "cat", "/proc/self/status")
    # Such a process is undumpable, and only root can then write its map of ids.
    if backend == "namespace" and uid != 0:
        assert "[backend_unavailable]" in done.err and not done.out
        assert "real and effective ids differ" in done.err
    else:
        status = status_fields(done.out)
        assert (status["Uid"].split(), status["Gid"].split()) == ([str(uid)] * 4, [str(gid)] * 4)


@pytest.mark.root
def test_a_program_that_its_user_cannot_read_names_that_as_the_cause(user_box):
    program = shutil.copy(PINFOLD, user_box.outside)
    os.chmod(program, 0o711)
    # Through env, since setpriv still has root's power to read when it executes.
    done = user_box.host("setpriv", "--clear-groups", "--reuid", UID, "--regid", GID, "env",
                         program, "run", "--scratch", "echo", "ran")
    assert "may not read its own program [backend_unavailable]" in done.err and not done.out


@pytest.mark.root
def test_pids_binds_the_user(user_box):
    fork = python("import os; os.fork()")
    assert "BlockingIOError" in user_box.result(*OTHER, "--pids", "1", *fork)["stderr"]
    assert user_box.result(*OTHER, "--pids", "2", *fork)["status"] == "ok"


@pytest.mark.root
@pytest.mark.memory_limit
def test_roots_cgroup_limits_the_user(user_box):
    assert user_box.result(*OTHER, "--memory", "32M", *python("b'x' * 2**26"))["limit"] == "memory"


@pytest.mark.unprivileged
@pytest.mark.parametrize("user", ["0", f"{UID}", f"{os.geteuid()}:{GID}"])
def test_only_root_can_choose_another(box, user):
    assert box.refusal("--user", user)["code"] == "user_refused"


def test_anyone_can_name_their_own(box):
    assert box.output("--user", os.geteuid(), "id", "-u") == f"{os.geteuid()}\n"


@pytest.mark.parametrize("user, code", [
    ("no-such-user", "user_refused"), ("0:no-such-group", "user_refused"),
    ("4294967295", "user_refused"), ("-1", "user_refused"),
    ("", "usage"), (":1", "usage"), ("1:", "usage"),
])
def test_an_identity_that_is_none_is_refused(box, user, code):
    assert box.refusal("--user", user)["code"] == code
