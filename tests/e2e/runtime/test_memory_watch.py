"""--watch-memory: the fallback for --memory where there is no cgroup."""

import pytest

from support.harness import FOREVER, PYTHON, UNSANITIZED, bwrap, python, unenforced
from support.serve import Server
from support.session import BACKENDS, Session

WATCHED = ("--memory", "48M", "--watch-memory")
# Whoever runs the tests, there is then no cgroup to be had.
NO_CGROUP = dict(via=bwrap("--uid", "54400", "--gid", "54400", "--tmpfs", "/sys/fs/cgroup",
                           "--die-with-parent"))
# The processes that wait for commands count too, and with a sanitizer they would fill the limit.
LIGHT = dict(NO_CGROUP, program=UNSANITIZED)

PRELUDE = f"""
import ctypes, mmap, os, sys, threading, time
libc, MIB = ctypes.CDLL(None), 1 << 20
libc.shmat.restype = ctypes.c_void_p
def fill(target, count):
    for _ in range(count):
        target.write(b"x" * MIB)
def hold():
    time.sleep({FOREVER})
"""
HOARDS = {
    "children": "os.fork(); os.fork(); kept = b'x' * 16 * MIB",
    "shared": "kept = mmap.mmap(-1, 64 * MIB); fill(kept, 64)",
    "memfd": "kept = open(os.memfd_create('m'), 'wb'); fill(kept, 64)",
    "undumpable": "libc.prctl(4, 0, 0, 0, 0); kept = b'x' * 64 * MIB",
    "after-first-thread": """
threading.Thread(target=lambda: (time.sleep(0.05), b'x' * 64 * MIB, hold())).start()
libc.pthread_exit(None)""",
}
OWN_ROOT_HOARDS = {
    "files": "fill(open('/tmp/a', 'wb'), 32); fill(open('/dev/shm/a', 'wb'), 32)",
    "undumpable-memfd": "libc.prctl(4, 0, 0, 0, 0); " + HOARDS["memfd"],
    "detached-segments": """
for _ in range(8):
    at = libc.shmat(libc.shmget(0, 8 * MIB, 0o600), None, 0)
    ctypes.memset(at, 1, 8 * MIB)
    libc.shmdt(ctypes.c_void_p(at))""",
}
CASES = [*(pytest.param((), hoard, id=name) for name, hoard in (HOARDS | OWN_ROOT_HOARDS).items()),
         *(pytest.param(("--backend", "landlock"), HOARDS[name], id=f"landlock-{name}",
                        marks=pytest.mark.scopes) for name in ("children", "memfd", "undumpable"))]


def script(hoard):
    return f"{PRELUDE}{hoard}\nhold()"


def test_refusal_names_the_fallback_and_nothing_falls_back_without_it(box):
    error = box.refusal("--memory", "48M", **NO_CGROUP)
    assert error["code"] == "limit_unenforceable" and "--watch-memory" in error["hint"]


@pytest.mark.memory_limit
def test_cgroup_is_taken_where_there_is_one(box):
    assert "memory" in box.result(*WATCHED, "true")["enforced"]


@pytest.mark.parametrize("backend, hoard", CASES)
def test_tree_is_ended_at_the_limit_and_the_result_calls_that_weaker(box, backend, hoard):
    result = box.result(*backend, *WATCHED, *python(script(hoard)), **NO_CGROUP)
    assert (result["status"], result["limit"], result["exit_code"]) == ("limit", "memory", 137)
    assert "memory" in unenforced(result) and "memory" not in result["enforced"]


def test_all_of_that_can_be_held_under_a_higher_limit(box):
    hoards = "\n".join((HOARDS["shared"], HOARDS["memfd"], *OWN_ROOT_HOARDS.values()))
    done = box.run("--memory", "1G", "--watch-memory", *python(f"{PRELUDE}{hoards}"), **NO_CGROUP)
    assert done.returncode == 0, done.err


@pytest.mark.parametrize("file", ["os.open('/dev/shm/a', os.O_RDWR | os.O_CREAT)",
                                  "os.memfd_create('m')"], ids=["file", "memfd"])
def test_what_is_shared_counts_once(box, file):
    hoard = f"""
os.ftruncate(fd := {file}, 26 * MIB)
fill(shared := mmap.mmap(fd, 0), 26)
kept = b"x" * 4 * MIB
os.fork(), os.fork(), shared[::4096], time.sleep(0.3)"""
    assert box.result(*WATCHED, *python(PRELUDE + hoard), **NO_CGROUP)["status"] == "ok"


@pytest.mark.parametrize("backend", BACKENDS)
def test_session_loses_its_largest_process_and_goes_on(box, backend):
    session = Session(box, *backend, *WATCHED, **LIGHT)
    pid = session.output(f"sleep {FOREVER} > /dev/null & echo $!").strip()
    reply = session.ask("run", argv=[*PYTHON, "-c", script(HOARDS["memfd"])])
    assert (reply["status"], reply["limit"]) == ("limit", "memory")
    assert "memory" in unenforced(reply)
    session.output(f"kill {pid}")


def test_session_that_files_have_filled_can_remove_them(box):
    session = Session(box, *WATCHED, **LIGHT)
    hoard = script("fill(open('/tmp/a', 'wb'), 64)")
    assert session.ask("run", argv=[*PYTHON, "-c", hoard])["limit"] == "memory"
    session.output("sleep 0.15; rm /tmp/a")


def test_pool_watches_each_request(box):
    server = Server(box, "--pool", "1", *WATCHED, **LIGHT)
    server.send(id=1, argv=[*PYTHON, "-c", script(OWN_ROOT_HOARDS["files"])])
    assert server.receive()["limit"] == "memory"
    server.send(id=2, argv=["true"])
    assert server.receive()["status"] == "ok"
