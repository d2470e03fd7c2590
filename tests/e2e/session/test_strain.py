"""A session at its limits, and when events come in an awkward order."""

import resource

from support.harness import PYTHON, put
from support.processes import children, wait_until
from support.session import SLEEP, Session


def descriptors(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


def test_a_restore_works_with_more_snapshots_than_the_soft_limit_on_descriptors(box, backend):
    session = Session(box, *backend, "--scratch", "--allow-host", "allowed.test",
                      **descriptors(64, 1024))
    ids = [session.do("snapshot")["snapshot"] for _ in range(70)]
    for _ in range(3):
        session.do("restore", snapshot=ids[0])
        ids += [session.do("snapshot")["snapshot"] for _ in range(10)]
    assert session.output("ulimit -Sn; ulimit -Hn") == "64\n1024\n"
    assert session.fork().output("ulimit -Sn") == "64\n"


def test_a_command_that_exits_before_it_can_be_ended_still_loses_its_tree(session):
    id = session.start(f"{SLEEP} & printf x; until [ -e go ]; do sleep 0.01; done; printf %2000s",
                       stream=True, window=1, limits={"output": "1K"})
    session.await_output(id, b"x")
    session.output(": >go")
    assert (session.reply(id)["status"], session.named("sleep")) == ("limit", [])


# A timer undoes each SIGSTOP. It floods its output once its child shows that a snapshot has begun.
WAKES_ITSELF = """
import ctypes, os, signal, struct
signal.signal(signal.SIGCONT, lambda *_: None)
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
libc.timer_settime(timer, 0, struct.pack("4q", 0, 1000000, 0, 1000000), None)
open("/tmp/big", "wb").write(b"x" * (32 << 20))
child = os.fork() or os.execlp("sleep", "sleep", "600")
print("ready", flush=True)
os.waitpid(child, os.WUNTRACED)
for _ in range(1000):
    os.write(1, b"x" * 65536)
"""


def test_a_window_holds_during_a_snapshot(box):
    session = Session(box, "--scratch")
    id = session.send("run", argv=[*PYTHON, "-c", WAKES_ITSELF], stream=True, window=100)
    session.await_output(id, b"ready")
    session.do("snapshot")
    session.do("status")
    assert len(session.lines[id]) <= 2


def test_copies_wait_their_turn_without_descriptors(box):
    session = Session(box, **descriptors(1024, 1024))
    source = put(box.outside / "file")
    for _ in range(125):
        session.start("until [ -e go ]; do sleep 1; done")
    ids = [session.send("copy_in", to=str(i), **{"from": source}) for i in range(300)]
    session.do("status")
    put(box.work / "go")
    assert [error for id in ids if (error := session.reply(id)["error"])] == []


def test_a_traced_command_can_open_files_after_the_spawner_is_killed(box):
    session = Session(box, "--trace")
    put(box.work / "file", "content")
    session.do("status")
    helpers = len(children(session.process.pid))
    id = session.start("kill -KILL 2; echo killed; read line; cat file", more=True, stream=True)
    session.await_output(id, b"killed")
    assert session.output("cat file", stdin="x") == session.output("cat file") == "content"
    session.tell(id, "input")
    session.await_output(id, b"content")
    session.reply(id)
    wait_until(lambda: len(children(session.process.pid)) == helpers)
