"""What pinfold's own processes in a session hold, no command can reach."""

import pytest

from support.harness import PYTHON, put, token
from support.session import Session

# Prints each of the session's own processes whose memory it can open, until `stop` exists.
OPEN_MEMORY = """
import os, sys
def is_pinfolds(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().split()[1] in ("(pinfold)", "(sandbox-monitor)")
def siblings():
    parent = os.getppid()
    return open(f"/proc/{parent}/task/{parent}/children").read().split()
print("looking", flush=True)
while True:
    is_last = os.path.exists("stop")
    for pid in siblings():
        try:
            with open(f"/proc/{pid}/mem", "rb"):
                if is_pinfolds(pid):
                    sys.exit(f"opened {pid}")
        except OSError:
            continue
    if is_last:
        break
"""


@pytest.fixture(params=[(), ("--trace",),
                        pytest.param(("--backend", "landlock"), marks=pytest.mark.scopes)], ids=str)
def session(request, box):
    return Session(box, *request.param)


def test_the_memory_of_a_copy_cannot_be_opened(box, session):
    copy = session.send("write_file", path="file", data="x", more=True)
    assert session.next(copy)["written"] == 1
    session.output("until [ -s file ]; do sleep 0.01; done; : >stop")
    reply = session.ask("run", argv=[*PYTHON, "-c", OPEN_MEMORY])
    assert (reply["status"], reply["stderr"]) == ("ok", "")
    session.tell(copy, "input")
    assert session.reply(copy)["status"] == "ok"


def test_the_memory_of_a_command_cannot_be_opened_before_it_is_executed(box, session):
    id = session.send("run", argv=[*PYTHON, "-c", OPEN_MEMORY], stream=True)
    session.await_output(id, b"looking")
    for _ in range(10):
        session.error("run", argv=[token()], env={"PATH": ":".join(["/usr/bin"] * 2000)})
    put(box.work / "stop")
    assert session.reply(id)["status"] == "ok", session.streams
