"""The data of a server that runs on the host, where the command cannot see it."""

import shutil

import pytest

from support.harness import FOREVER, put


def serve(box, data, program="postgres", pid_file="postmaster.pid", marker="PG_VERSION"):
    """Start a stand-in that has a server's name and files."""
    server = box.spawn("sleep", FOREVER, executable=shutil.copy("/bin/sleep", box.root / program))
    put(data / marker)
    put(data / pid_file, f"{server.pid}\n{data}\n")
    return server


@pytest.mark.parametrize("place, server", [
    ("data", ()), ("db/data", ()), (".pgdata", ()),
    ("data", ("mariadbd", "host.pid", "ibdata1")),
    ("data", ("mongod", "mongod.lock", "WiredTiger")),
])
def test_data_is_read_only_while_its_server_lives(box, place, server):
    data = box.work / place
    process = serve(box, data, *server)
    assert box.attempt("write", data / "new") == "EROFS"
    assert f"--unprotect {data}" in box.run("--", "true").err
    assert box.attempt("write", data / "new", flags=["--unprotect", data]) == "ok"
    process.kill()
    process.wait()
    assert box.attempt("write", data / "new") == "ok"
    assert box.run("--", "true").err == ""


def test_deep_data_is_found_by_its_variable(box):
    data = box.work / "a/b/c/d"
    serve(box, data)
    assert box.attempt("write", data / "new", env={"PGDATA": data}) == "EROFS"


def test_workspace_that_is_the_data_keeps_the_pid_file(box):
    serve(box, box.work)
    assert box.attempt("remove", "postmaster.pid") == "EBUSY"
    assert box.attempt("write", "new") == "ok"


@pytest.mark.parametrize("program", [
    "other", pytest.param("postgres", marks=pytest.mark.landlock_backend)])
def test_what_is_not_protected_is_warned_of(box, program):
    server = serve(box, box.work / "data", program)
    assert f"process {server.pid} ({program})" in box.run("--", "true").err
    assert box.attempt("write", "data/new") == "ok"
