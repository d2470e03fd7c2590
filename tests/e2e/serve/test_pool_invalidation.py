"""A sandbox that was built ahead is used only if one built now would be the same."""

import hashlib
import os
import shutil
import time

import pytest

from support.harness import put
from support.serve import LANDLOCK, Server, shell

WORKSPACE = ("--workspace", ".")


@pytest.fixture(params=[(), LANDLOCK], ids=["namespace", "landlock"])
def backend(request):
    return request.param


def warm(box, *flags, **options):
    # The server trusts the change time of a directory only once that is 20 ms old.
    time.sleep(0.03)
    server = Server(box, "--pool", 1, *flags, **options)
    server.waiting()
    return server


def read(server, path):
    return server.ask(["cat", str(path)])["stdout"]


def by_rename(path):
    put(path.with_name("next")).rename(path)


def by_removal(path):
    """The file system may give the new file the old one's inode number."""
    path.unlink()
    put(path)


def by_two_renames(path):
    by_rename(path)
    by_rename(path)


def test_harmless_changes_keep_the_pool(box, backend):
    put(box.work / "old")
    granted = put(box.outside / "tree/file").parent
    put(granted / "a.key")
    server = warm(box, *backend, *WORKSPACE, "--read", granted, "--deny", granted / "*.key")
    waiting = server.waiting()
    put(box.work / "directory/new")
    by_rename(box.work / "old")
    put(granted / "file")
    assert server.runs_in(waiting)


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_a_replaced_grant_is_the_new_one(box, backend, remove):
    file = put(box.outside / "grant/file")
    server = warm(box, *backend, "--read", file.parent)
    remove(file.parent)
    assert read(server, put(file)) == file.read_text()


def test_a_link_that_leads_elsewhere_is_followed_anew(box, backend):
    first, second = (put(box.outside / name / "file") for name in ("first", "second"))
    link = box.outside / "link"
    link.symlink_to(first.parent)
    server = warm(box, *backend, "--read", link)
    link.unlink()
    link.symlink_to(second.parent)
    assert server.ask(["cat", str(first), str(second)])["stdout"] == second.read_text()


def test_a_file_that_was_written_just_before_its_request_can_be_read(box):
    file = put(box.outside / "file")
    server = Server(box, "--pool", 0, "--read", file)
    for _ in range(20):
        assert read(server, put(file)) == file.read_text()


def test_a_grant_that_has_gone_is_refused_until_it_is_back(box, backend):
    file = put(box.outside / "file")
    server = warm(box, *backend, "--read", file)
    file.unlink()
    assert server.ask(["true"])["error"]["code"] == "path_not_found"
    assert read(server, put(file)) == file.read_text()


@pytest.mark.parametrize("rule", ["deep/a.key", "**/*.key"])
@pytest.mark.parametrize("change", [put, by_rename, by_removal, by_two_renames])
def test_a_denied_file_that_appears_or_is_replaced_stays_unreadable(box, backend, rule, change):
    plain, secret = put(box.outside / "deep/plain"), box.outside / "deep/a.key"
    if change is not put:
        put(secret)
    server = warm(box, *backend, "--read", box.outside, "--deny", box.outside / rule)
    change(secret)
    assert server.ask(["cat", str(secret), str(plain)])["stdout"] == plain.read_text()


def test_a_file_renamed_to_a_denied_name_is_unreadable(box, backend):
    plain = put(box.outside / "plain")
    server = warm(box, *backend, "--read", box.outside, "--deny", box.outside / "*.key")
    assert read(server, plain)
    server.waiting()
    assert read(server, plain.rename(box.outside / "a.key")) == ""


@pytest.mark.parametrize("name, flags", [(".git/config", ()), ("kept", ("--protect", "kept"))])
def test_a_protected_file_that_appears_or_is_replaced_is_read_only(box, name, flags):
    if flags:
        put(box.work / name)
    server = warm(box, *WORKSPACE, *flags)
    for change in (by_rename if flags else put, by_removal):
        server.waiting()
        change(box.work / name)
        assert server.output(shell(': >free; (: >>"$1") || echo held', name)) == "held\n"


def test_a_verified_file_that_changes_is_refused(box):
    file = put(box.outside / "tool", "a")
    server = warm(box, "--read", file, "--verify", f"{file}={hashlib.sha256(b'a').hexdigest()}")
    before = file.stat()
    os.utime(put(file, "b"), ns=(before.st_atime_ns, before.st_mtime_ns))
    result = server.ask(["cat", str(file)])
    assert (result["error"]["code"], result["stdout"]) == ("definition_mismatch", "")
    assert read(server, put(file, "a")) == "a"


@pytest.mark.tools
def test_a_new_mount_in_a_grant_is_seen(box):
    covered = put(box.outside / "point/file")
    script = '(read -r _ <"$1"; mount -t tmpfs none "$2"; echo >"$1") & shift 2; exec "$@"'
    os.mkfifo(pipe := box.root / "pipe")
    server = warm(box, "--read", box.outside,
                  via=("unshare", "-rm", *shell(script, pipe, covered.parent)))
    assert read(server, covered) == covered.read_text()
    server.waiting()
    pipe.write_text("\n")
    pipe.read_text()
    assert read(server, covered) == ""
