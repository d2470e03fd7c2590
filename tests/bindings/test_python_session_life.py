"""How a session starts and ends, and what interruptions, forks and threads do to it."""

import asyncio
import gc
import os
import signal
import subprocess
import threading
import tracemalloc
import uuid

import pytest

import pinfold
from pinfold import aio
from trees import COMMAND, PATIENCE, alive, start_host, wait_for_tree, wait_until

QUICK = {"grace": "100ms"}
BACKGROUND = ["sh", "-c", '"$@" &', "sh", *COMMAND]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture(autouse=True)
def no_descriptor_leaks():
    gc.collect()
    before = os.listdir("/proc/self/fd")
    yield
    assert os.listdir("/proc/self/fd") == before


@pytest.fixture
def named(tmp_path):
    name = f"test-{uuid.uuid4().hex}"
    command = [os.environ["PINFOLD_BIN"], "session"]
    subprocess.run([*command, "start", name, "--idle", "2m", "--grace", "100ms"], cwd=tmp_path,
                   check=True)
    yield name
    subprocess.run([*command, "stop", name], capture_output=True)


def assert_is_down(session, code):
    assert session.error.code == code
    assert session.run(["true"]).error.code == session.status().error.code == code
    with session.spawn(["true"]) as command:
        assert (command.stdout.read(), command.wait().error.code) == (b"", code)
    for call in (session.snapshot, session.events, session.fork, lambda: session.read_file("a")):
        with pytest.raises(pinfold.Error) as caught:
            call()
        assert caught.value.code == code


@pytest.mark.parametrize("options, code", [
    ({"read": ["/"]}, "root_grant_refused"), ({"unknown": 1}, "policy_invalid"),
    ({"read": [object()]}, "policy_invalid"), ({}, "pinfold_not_found"),
])
def test_a_session_that_cannot_start_says_why(Session, monkeypatch, options, code):
    if not options:
        monkeypatch.setenv("PINFOLD_BIN", "/nonexistent")
    with Session(**options) as session:
        assert_is_down(session, code)
        assert session.close().error.code == code


def test_close_ends_every_process_and_gives_the_result(Session, tmp_path):
    with Session(workspace=tmp_path) as session, session.spawn(["sleep", "60"]) as command:
        session.run(BACKGROUND)
        wait_for_tree(tmp_path)
        result = session.close()
        assert (result.status, alive(tmp_path)) == ("ok", False)
        assert (session.close(), command.wait().status) == (result, "cancelled")
        assert_is_down(session, "usage")


def test_a_killed_pinfold_is_an_error_for_all(session):
    with session.spawn(["sleep", "60"]) as command:
        os.kill(session.pid, signal.SIGKILL)
        wait_until(lambda: session.error)
        assert command.wait().error.code == "supervision_failed"
    assert_is_down(session, "supervision_failed")


def test_closing_an_attached_session_ends_only_its_own_commands(Session, named, tmp_path):
    with Session.attach(named) as session, session.spawn(COMMAND):
        session.write_file("/tmp/note", "kept")
        wait_for_tree(tmp_path)
        assert session.close().status == "ok"
        assert not alive(tmp_path)
    with Session.attach(named) as session, Session.attach(named) as other:
        assert session.read_file("/tmp/note") == b"kept"
        assert session.stop().status == "ok"
        wait_until(lambda: other.error)
        assert_is_down(other, "supervision_failed")
    with Session.attach(named) as session:
        assert_is_down(session, "session_not_found")


def test_a_session_outlives_the_thread_that_made_it():
    made = []
    thread = threading.Thread(target=lambda: made.extend([s := pinfold.Session(), s.fork()]))
    thread.start()
    thread.join()
    for session in made:
        with session:
            assert session.run(["sleep", "0.1"]).status == "ok"
    assert len(made) == 2


def test_a_session_ends_when_nothing_can_use_it(tmp_path):
    session = pinfold.Session(workspace=tmp_path)
    command = session.spawn(COMMAND)
    wait_for_tree(tmp_path)
    del session
    gc.collect()
    assert alive(tmp_path)
    del command
    assert not alive(tmp_path)


def test_an_aio_session_serves_one_loop_after_another_until_it_is_collected(tmp_path):
    session = aio.Session(workspace=tmp_path)
    assert asyncio.run(session.run(BACKGROUND)).status == "ok"
    assert asyncio.run(session.run(["true"])).status == "ok"
    wait_for_tree(tmp_path)
    del session
    gc.collect()
    assert not alive(tmp_path)


def test_an_unclosed_session_is_gone_when_its_host_has_exited(tmp_path):
    program = """
import sys, threading
session = pinfold.Session(workspace=workspace)
threading.Thread(target=session.run, args=(COMMAND,), daemon=True).start()
sys.stdin.read()
"""
    with start_host(program, tmp_path, **PIPES, stderr=subprocess.PIPE) as host:
        wait_for_tree(tmp_path)
        assert host.communicate(timeout=PATIENCE) == ("", "")
        assert not alive(tmp_path)


def has_exited(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_a_killed_host_takes_its_sessions_along_though_its_fork_lives(tmp_path, fork):
    program = f"""
import ctypes, os, sys
session = pinfold.Session()
other = session.fork()
if {fork}():
    print(session.pid, other.pid, flush=True)
sys.stdin.read()
os._exit(0)
"""
    with start_host(program, tmp_path, **PIPES) as host:
        first, second = host.stdout.readline().split()
        assert not has_exited(first) and not has_exited(second)
        host.kill()
        wait_until(lambda: has_exited(first) and has_exited(second))


def test_a_fork_of_the_host_cannot_use_or_end_the_session(tmp_path):
    program = """
import os, sys
with pinfold.Session() as session, session.spawn(["cat"]) as command:
    if not os.fork():
        sys.exit(print(session.run(["true"]).error.code, command.wait().error.code))
    os.wait()
    command.stdin.close()
    print(session.run(["true"]).status, command.wait().status)
"""
    with start_host(program, tmp_path, **PIPES) as host:
        assert host.communicate(timeout=PATIENCE)[0] == "usage usage\nok ok\n"


@pytest.mark.parametrize("data", ["None", "bytes(4 << 20)"])
def test_ctrl_c_cancels_only_the_call_that_it_interrupts(tmp_path, data):
    program = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
with pinfold.Session(workspace=workspace, limits={QUICK}) as session:
    other = session.spawn(["cat"])
    try:
        session.run(COMMAND, input={data})
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    sys.stdin.read()
    other.stdin.close()
    print(other.wait().status)
"""
    with start_host(program, tmp_path, **PIPES, start_new_session=True) as host:
        wait_for_tree(tmp_path)
        os.killpg(host.pid, signal.SIGINT)
        assert host.stdout.readline() == "interrupted\n"
        assert not alive(tmp_path)
        assert host.communicate(timeout=PATIENCE)[0] == "ok\n"


def test_interruptions_at_any_moment_do_no_harm_to_another_thread(tmp_path):
    program = """
import os, random, signal, threading
signal.signal(signal.SIGALRM, signal.default_int_handler)
data = os.urandom(1 << 20)
with pinfold.Session() as session:
    session.write_file("data", data)
    done, reads = threading.Event(), []

    def read():
        while not done.is_set():
            reads.append(session.read_file("data") == data)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    for _ in range(400):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-3))
            while True:
                assert session.run(["echo", "a"]).stdout == "a\\n"
        except KeyboardInterrupt:
            pass
    done.set()
    thread.join()
    print(set(reads), session.status().raw["session"]["running"])
"""
    with start_host(program, tmp_path, **PIPES) as host:
        try:
            assert host.communicate(timeout=4 * PATIENCE)[0] == "{True} 0\n"
        finally:
            host.kill()


def test_a_signal_handler_can_close_the_session_that_it_interrupts(tmp_path):
    program = """
import signal
session = pinfold.Session(workspace=workspace)
signal.signal(signal.SIGTERM, lambda *_: print(session.close().status))
print(session.run(COMMAND).status)
"""
    with start_host(program, tmp_path, **PIPES) as host:
        wait_for_tree(tmp_path)
        host.terminate()
        assert host.communicate(timeout=PATIENCE)[0] == "ok\ncancelled\n"


def test_a_cancelled_task_ends_only_its_own_tree_before_it_raises(tmp_path):
    async def main():
        async with aio.Session(workspace=tmp_path, limits=QUICK) as session:
            script = "until [ -e go ]; do sleep 0.02; done"
            other = asyncio.create_task(session.run(["sh", "-c", script]))
            task = asyncio.create_task(session.run(COMMAND, input=bytes(4 << 20)))
            await asyncio.to_thread(wait_for_tree, tmp_path)
            task.cancel()
            await asyncio.wait([task], timeout=PATIENCE)
            assert task.cancelled() and not alive(tmp_path)
            await session.write_file("go", "")
            assert (await other).status == "ok"

    asyncio.run(main())


def test_more_tasks_than_the_server_holds_wait_for_their_turn():
    async def main():
        async with aio.Session() as session:
            tasks = [asyncio.create_task(session.run(["echo", str(n)])) for n in range(4500)]
            last = asyncio.create_task(session.run(["touch", "ran"]))
            await asyncio.sleep(0)
            last.cancel()
            results = await asyncio.gather(*tasks)
            assert [each.stdout for each in results] == [f"{n}\n" for n in range(4500)]
            assert last.cancelled() and (await session.run(["ls"])).stdout == ""

    asyncio.run(main())


def test_requests_leave_nothing_behind(session):
    def allocated_after(rounds):
        for _ in range(rounds):
            session.run(["true"])
            session.events()
            with session.spawn(["true"]) as command:
                command.wait()
        session.status()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = allocated_after(10)
        assert allocated_after(100) - before < 20_000
    finally:
        tracemalloc.stop()
