"""A session's commands and streams, in both APIs."""

import io
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from sessions import wait_for_file
from trees import COMMAND, alive, wait_for_tree

MIB = 1 << 20


def test_files_last_between_commands_and_each_has_its_own_options(session):
    assert session.run(["sh", "-c", "mkdir d; echo kept > d/f"]).status == "ok"
    result = session.run(["sh", "-c", 'cat f -; echo "$A" >&2; exit 3'], cwd="d", env={"A": "é"},
                         input="typed")
    assert (result.status, result.exit_code) == ("nonzero", 3)
    assert (result.stdout, result.stderr) == ("kept\ntyped", "é\n")
    assert session.run(["sh", "-c", 'pwd; echo "$A"']).stdout == f"{session.workspace}\n\n"


@pytest.mark.parametrize("word", ['"\\\n\t\x7f', "é", os.fsdecode(b"\xff"), b"\xfe", ""])
def test_words_arrive_exactly(session, word):
    assert session.run(["printf", "%s", word]).stdout_bytes == os.fsencode(word)


def test_input_may_be_larger_than_a_line_or_a_file_or_unread(session):
    assert session.run(["wc", "-c"], input=bytes(40 * MIB)).stdout == f"{40 * MIB}\n"
    assert session.run(["cat"], input=io.BytesIO(b"file")).stdout == "file"
    assert session.run(["true"], input=bytes(4 * MIB)).status == "ok"
    assert session.run(["cat"], input=b"").status == "ok"


def test_a_command_can_narrow_the_policy(session):
    assert session.run(["sleep", "60"], timeout=0.05).status == "timeout"
    assert session.run(["yes"], limits={"output": "1K"}).limit == "output"
    for option, argv in (("children", ["sh", "-c", "/bin/true; /bin/true"]),
                         ("network", ["python3", "-c", "import socket; socket.socket()"])):
        assert session.run(argv).status == "ok"
        assert session.run(argv, **{option: False}).status == "nonzero"


def test_bad_requests_are_results_and_the_session_goes_on(session):
    for argv, options, code in [
        ("ls -l", {}, "usage"), ([1], {}, "usage"), (None, {}, "request_invalid"),
        ([], {}, "request_invalid"), (["a\0"], {}, "request_invalid"),
        (["x"] * 200_000, {}, "request_invalid"), (["/no/such"], {}, "command_not_found"),
        (["true"], {"input": 5}, "usage"), (["true"], {"input": io.StringIO("a")}, "usage"),
        (["true"], {"env": {"A\0": ""}}, "usage"), (["true"], {"files": {}}, "usage"),
        (["true"], {"timeout": float("nan")}, "usage"), (["true"], {"ptrace": 1 << 70}, "usage"),
        (["true"], {"network": True}, "request_invalid"),
        (["true"], {"limits": {"pids": 5}}, "request_invalid"),
    ]:
        assert session.run(argv, **options).error.code == code, options
    assert session.run(["true"]).status == "ok"


def test_threads_share_a_session_and_run_at_once(session):
    meet = 'touch "at.$0"; until [ "$(ls at.* | wc -l)" = 8 ]; do sleep 0.02; done'

    def work(number):
        assert session.run(["sh", "-c", meet, str(number)], timeout=30).status == "ok"
        for size in (0, 10, MIB // 2) * 8:
            data = bytes([65 + number]) * size
            assert session.run(["cat"], input=data).stdout_bytes == data

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


def test_spawn_streams_both_ways(session):
    with session.spawn(["sh", "-c", "cat; echo bye >&2; exit 4"]) as command:
        command.stdin.write(b"ping\n")
        assert command.stdout.readline() == b"ping\n"
        data = os.urandom(8 * MIB)
        with ThreadPoolExecutor(1) as threads:
            echoed = threads.submit(command.stdout.read)
            command.stdin.write(data)
            command.stdin.close()
            assert echoed.result() == data
        assert command.wait().exit_code == 4
        assert command.stderr.read() == b"bye\n"


def test_an_unread_stream_holds_back_only_its_own_command(session):
    count = "i=0; while head -c 65536 /dev/zero; do i=$((i+1)); echo $i >n.new; mv n.new n; done"
    with session.spawn(["sh", "-c", count]) as command:
        wait_for_file(session, "n")
        for _ in range(200):
            assert session.run(["echo", "hi"]).stdout == "hi\n"
        assert int(session.read_file("n")) < 16
        total = 0
        while total < 4 * MIB:
            total += len(command.stdout.read(MIB))
    assert command.wait().status == "cancelled"


def test_input_that_is_not_read_makes_the_writer_wait_and_then_fail(session):
    with session.spawn(["sleep", "60"]) as command, ThreadPoolExecutor(1) as threads:
        writing = threads.submit(command.stdin.write, bytes(8 * MIB))
        for _ in range(50):
            assert session.run(["true"]).status == "ok"
        assert not writing.done()
        command.cancel()
        assert isinstance(writing.exception(), BrokenPipeError)


def test_a_refused_spawn_has_empty_streams_and_a_result(session):
    for argv, options, code in ((["/no/such"], {}, "command_not_found"), ("ls", {}, "usage"),
                                (["true"], {"terminal": (0, 0)}, "usage")):
        with session.spawn(argv, **options) as command:
            assert command.stdout.read() == command.stderr.read() == b""
            command.stdin.write(b"unheard")
            assert command.wait().error.code == code


def test_a_signal_reaches_the_command(session):
    with session.spawn(["sh", "-c", "echo up; exec sleep 60"]) as command:
        command.stdout.readline()
        with pytest.raises(ValueError, match="from 1 to 64"):
            command.send_signal(0)
        command.send_signal(signal.SIGUSR1)
        assert command.wait().signal == signal.SIGUSR1


def test_a_terminal_has_its_size_and_can_be_resized(session):
    with session.spawn(["sh", "-c", "stty size; read _; stty size"], terminal=(10, 50)) as command:
        assert command.stdout.readline() == b"10 50\r\n"
        command.resize(30, 100)
        command.stdin.write(b"\n")
        assert command.stdout.read() == b"\r\n30 100\r\n"


@pytest.mark.parametrize("end", ["cancel", "kill", "leave"])
def test_ending_a_command_ends_its_tree_and_no_other(Session, tmp_path, end):
    with Session(workspace=tmp_path, limits={"grace": "100ms"}) as session:
        with session.spawn(["cat"]) as other:
            with session.spawn(COMMAND) as command:
                wait_for_tree(tmp_path)
                if end != "leave":
                    getattr(command, end)()
                    assert not alive(tmp_path)
            assert not alive(tmp_path) and command.wait().status == "cancelled"
            other.stdin.close()
            assert other.wait().status == "ok"


def test_kill_skips_the_grace_time(Session):
    with Session(limits={"grace": "1h"}) as session:
        with session.spawn(["sh", "-c", "trap '' TERM; echo up; sleep 3600"]) as command:
            command.stdout.readline()
            assert command.kill().status == "cancelled"


def test_a_published_port_reaches_a_server_until_it_is_withdrawn(session):
    server = ("import socket; s = socket.create_server(('127.0.0.1', 3000)); print(flush=True);"
              "s.accept()[0].sendall(b'hello')")
    with session.spawn(["python3", "-c", server]) as command:
        command.stdout.readline()
        port = session.publish(3000)
        with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
            assert client.recv(5) == b"hello"
    assert [(each.host_port, each.port) for each in session.status().published] == [(port, 3000)]
    session.withdraw(port)
    assert session.status().published == []


def test_events_start_from_the_oldest_and_end_after_the_timeout(session):
    for _ in range(100):
        session.run(["true"])
    events = list(session.events(timeout=0))
    assert [each["event"] for each in events] == ["started", "ended"] * 100
    assert events[0]["argv"] == ["true"]


def test_events_come_as_they_happen_and_end_with_the_session(session):
    events = iter(session.events())
    with session.spawn(["cat"]):
        assert next(events)["event"] == "started"
    with ThreadPoolExecutor(1) as threads:
        rest = threads.submit(list, events)
        session.run(["true"])
        session.close()
        assert [each["event"] for each in rest.result()] == ["ended", "started", "ended"]
